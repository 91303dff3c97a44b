//! Which processes may run each other's tasks.
//!
//! A program finds its data through its arguments, its folder and its environment, so a
//! difference in any of them makes another deployment. Erring the other way would run a task on the
//! wrong data. A successor is known by other signs, in `tasks::adoption`.

use std::ffi::OsString;

use sha2::{Digest, Sha256};

use crate::settings::Settings;

/// Variables that differ from one start to the next and say nothing of a program's data.
/// A final `*` stands for any ending.
const INCIDENTAL: &str = "CALLBOARD_* OTEL_* RUST_LOG RUST_BACKTRACE NO_COLOR \
    _ PWD OLDPWD SHLVL PATH LANG LC_* COLUMNS LINES TERM TERM_* COLORTERM LS_COLORS \
    DISPLAY WAYLAND_DISPLAY WINDOWID XAUTHORITY XDG_SESSION_* XDG_SEAT XDG_VTNR \
    XDG_ACTIVATION_TOKEN DBUS_* DESKTOP_STARTUP_ID SESSION_MANAGER GIO_LAUNCHED_* GPG_TTY \
    SSH_* TMUX TMUX_* STY ITERM_* KITTY_* WEZTERM_* WT_* GNOME_TERMINAL_* KONSOLE_* VSCODE_* \
    XPC_* SECURITYSESSIONID LaunchInstanceID __CF* \
    INVOCATION_ID JOURNAL_STREAM SYSTEMD_EXEC_PID NOTIFY_SOCKET LISTEN_PID WATCHDOG_PID \
    MAINPID MANAGERPID MEMORY_PRESSURE_* HOSTNAME POD_NAME POD_IP KUBERNETES_*";

pub(super) fn identify(server: &str, settings: &Settings, is_shared: bool) -> String {
    let mut facts = vec![OsString::from(server)];
    match &settings.deployment {
        Some(name) => facts.push(name.into()),
        // Replicas differ in much, and to point them at one database is to say that they are one.
        None if is_shared => {}
        None => {
            facts.push(std::env::current_exe().unwrap_or_default().into());
            facts.push(std::env::current_dir().unwrap_or_default().into());
            if !settings.are_from_flags {
                facts.extend(std::env::args_os().skip(1));
            }
            let mut variables: Vec<_> = std::env::vars_os().collect();
            variables.retain(|(name, _)| !name.to_str().is_some_and(is_incidental));
            variables.sort();
            facts.extend(variables.into_iter().flat_map(<[OsString; 2]>::from));
        }
    }
    // Hashed, since the environment holds secrets.
    let mut hash = Sha256::new();
    for fact in facts {
        hash.update(fact.as_encoded_bytes());
        hash.update([0]);
    }
    hash.finalize()[..16].iter().map(|byte| format!("{byte:02x}")).collect()
}

fn is_incidental(name: &str) -> bool {
    (INCIDENTAL.split_whitespace())
        .any(|known| known.strip_suffix('*').map_or(known == name, |start| name.starts_with(start)))
}
