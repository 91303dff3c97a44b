//! Puts a release live, watches it for an hour, and rolls it back if it fails or is cancelled.
//!
//! It runs in a folder that has `incoming/VERSION.tar` for each release. A release has a program
//! `check`, which fails when the release is unwell. `current` is a link to the one that is live.

#[cfg(all(test, unix))]
mod tests;

use std::io::ErrorKind;
use std::path::PathBuf;
use std::time::Duration;

use callboard::prelude::*;
use callboard::tokio::fs;

const MINUTE: Duration = Duration::from_secs(60);
const CHECKS: u32 = 12;

struct Site(PathBuf);

#[data]
struct Approval {
    /// Put it live now.
    go_live: bool,
}

/// Deploy a release. It is watched for an hour, and rolled back if its check fails.
#[tool(resumable, key = version, destructive)]
async fn deploy(
    context: Context,
    site: State<Site>,
    /// Such as 1.4.2.
    #[arg(pattern = "^[0-9][0-9A-Za-z.-]*$", max_length = 64)]
    version: String,
) -> Result<String, ToolError> {
    let release = site.0.join("releases").join(&version);
    let unpack = async || {
        let archive = site.0.join(format!("incoming/{version}.tar"));
        if !fs::try_exists(&archive).await? {
            return Err(ToolError::new(format!("{version} has not been uploaded")));
        }
        fs::create_dir_all(&release).await?;
        run(&context, Command::new("tar").arg("-xf").arg(archive).arg("-C").arg(&release)).await
    };
    context.step("unpack", unpack).await?;

    let approval = context.elicit::<Approval>(format!("Put {version} live?")).await?;
    if !approval.accepted()?.go_live {
        return Ok(format!("{version} is unpacked, and is not live."));
    }

    let previous = context.step("note what is live", async || site.live().await).await?;
    let (own_site, own_release) = (site.clone(), release.clone());
    let roll_back = async move |_| match own_site.live().await? {
        // Unless a later release has replaced it.
        Some(live) if live == own_release => own_site.make_live(previous).await,
        _ => Ok(()),
    };
    let switch = async || site.make_live(Some(release.clone())).await;
    context.step("switch", switch).undo(roll_back).await?;

    for _ in 0..CHECKS {
        let check = async || run(&context, &mut Command::new(release.join("check"))).await;
        context.step("check", check).tries(3).backoff(MINUTE / 6, MINUTE).timeout(MINUTE).await?;
        context.sleep("watch", 5 * MINUTE).await?;
    }
    Ok(format!("{version} is live, and has passed {CHECKS} checks."))
}

async fn run(context: &Context, command: &mut Command) -> Result<(), ToolError> {
    let output = context.output(command).await?;
    let said = String::from_utf8_lossy(&output.stderr);
    let failed = || ToolError::new(format!("{}: {}", output.status, said.trim()));
    output.status.success().then_some(()).ok_or_else(failed)
}

impl Site {
    async fn live(&self) -> Result<Option<PathBuf>, ToolError> {
        match fs::read_link(self.0.join("current")).await {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            link => Ok(Some(link?)),
        }
    }

    /// In one rename, so that there is never a moment with no release.
    async fn make_live(&self, release: Option<PathBuf>) -> Result<(), ToolError> {
        let (current, next) = (self.0.join("current"), self.0.join("next"));
        let Some(release) = release else { return Ok(fs::remove_file(current).await?) };
        let _ = fs::remove_file(&next).await;
        #[cfg(unix)]
        fs::symlink(release, &next).await?;
        #[cfg(windows)]
        fs::symlink_dir(release, &next).await?;
        Ok(fs::rename(next, current).await?)
    }
}

fn server(folder: PathBuf) -> Server {
    Server::new("deployer").state(Site(folder)).tool(deploy)
}

fn main() -> std::io::Result<ExitCode> {
    Ok(server(std::env::current_dir()?).run())
}
