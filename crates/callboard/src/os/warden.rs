//! A small process that ends this one's process groups if it dies without doing so, as of SIGKILL.
//!
//! It is a shell, since this program may have no entry for anything but its own work. It learns
//! of the death from its input, which the system then closes.

use std::collections::BTreeSet;
use std::io::{self, PipeWriter, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use parking_lot::Mutex;

/// Each line of its input is `+` or `-` and a group's id. The outer shell leaves at once, so the
/// warden is no child that this process must reap.
const SCRIPT: &str = r#"
exec 3<&0
{
    trap '' HUP INT TERM
    while read -r change id; do
        if [ "$change" = + ]; then eval "group_$id="; else unset "group_$id"; fi
    done
    groups=$(set | while IFS=_= read -r kind id _; do [ "$kind" != group ] || echo "-$id"; done)
    [ -n "$groups" ] || exit
    kill -s TERM -- $groups
    kill -s CONT -- $groups
    sleep 1
    kill -s KILL -- $groups
} <&3 &
"#;

static WARDEN: Mutex<Warden> = Mutex::new(Warden { input: None, groups: BTreeSet::new() });

struct Warden {
    input: Option<PipeWriter>,
    groups: BTreeSet<u32>,
}

/// Starts the warden with the first group, and again if it has been killed.
pub(crate) fn guard_group(id: u32) -> io::Result<()> {
    // When the first process of a container ends, the system ends all the others.
    if std::process::id() == 1 {
        return Ok(());
    }
    let mut warden = WARDEN.lock();
    warden.groups.insert(id);
    if !warden.tell('+', id) {
        let input = warden.input.insert(start()?).try_clone()?;
        warden.groups.iter().try_for_each(|id| writeln_at_once(&input, '+', *id))?;
    }
    Ok(())
}

pub(crate) fn release_group(id: u32) {
    let mut warden = WARDEN.lock();
    if warden.groups.remove(&id) {
        warden.tell('-', id);
    }
}

impl Warden {
    fn tell(&self, change: char, id: u32) -> bool {
        self.input.as_ref().is_some_and(|input| writeln_at_once(input, change, id).is_ok())
    }
}

/// Half of an id would be another group's.
fn writeln_at_once(mut input: &PipeWriter, change: char, id: u32) -> io::Result<()> {
    input.write_all(format!("{change} {id}\n").as_bytes())
}

fn start() -> io::Result<PipeWriter> {
    let (output, input) = io::pipe()?;
    let mut shell = Command::new("/bin/sh");
    shell.arg0("callboard-warden").args(["-c", SCRIPT]).process_group(0).current_dir("/");
    shell.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    shell.stdin(output).stdout(Stdio::null()).stderr(Stdio::null()).status()?;
    Ok(input)
}
