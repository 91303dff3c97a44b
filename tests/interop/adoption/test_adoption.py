"""What a new user does outside the checkout, from a Git URL and from the packaged crates."""

import os
import shutil
import subprocess
import tarfile
import tomllib

import pytest

from support import BINARIES, CHECKOUT

# The first of them builds every dependency.
pytestmark = pytest.mark.timeout(900)

# One folder for every project, so that their dependencies are built once.
TARGET = BINARIES.parent / "adoption"
CONVERT = ["call", "convert", "value=5", "from_unit=mi", "to_unit=km", "--"]

OWN_MAIN = """
use callboard::prelude::*;

/// Say which SQLite this program has.
#[tool]
fn version() -> Result<String, ToolError> {
    let database = rusqlite::Connection::open_in_memory()?;
    Ok(database.query_row("select 'sqlite ' || sqlite_version()", [], |row| row.get(0))?)
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let socket = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let running = Server::new("own").store("memory").tool(version).start().await?;
    let service = running.service(socket.local_addr()?)?;
    println!("http://{}/mcp", socket.local_addr()?);
    Ok(axum::serve(socket, axum::Router::new().route_service("/mcp", service)).await?)
}
"""


def run(*command, cwd):
    env = os.environ | {
        "CARGO_TARGET_DIR": str(TARGET),
        "CARGO_PROFILE_DEV_DEBUG": "0",
        "CARGO_INCREMENTAL": "0",
        "XDG_STATE_HOME": str(cwd / "state"),
    }
    return subprocess.check_output(command, cwd=cwd, env=env, text=True)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A repository of the files as they are now, committed or not."""
    folder = tmp_path_factory.mktemp("repository")
    for name in run("git", "ls-files", "-co", "--exclude-standard", cwd=CHECKOUT).splitlines():
        if (CHECKOUT / name).exists():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, folder / name, follow_symlinks=False)
    run("git", "init", "-q", cwd=folder)
    run("git", "add", ".", cwd=folder)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    run("git", *author, "commit", "-qm", "All", cwd=folder)
    return folder


@pytest.fixture(scope="module")
def packages(repository, tmp_path_factory):
    """A folder of the unpacked packages, under which they stand in for published ones."""
    folder = tmp_path_factory.mktemp("packages")
    names = [crate.name for crate in (repository / "crates").iterdir()]
    shutil.rmtree(TARGET / "package", ignore_errors=True)
    run("cargo", "package", "--no-verify", *(f"-p{name}" for name in names), cwd=repository)
    patches = "[patch.crates-io]\n"
    for package in (TARGET / "package").glob("*.crate"):
        with tarfile.open(package) as archive:
            archive.extractall(folder, filter="data")
        name = package.stem.rsplit("-", 1)[0]
        (folder / package.stem).rename(folder / name)
        # A package's files are all dated long ago, so cargo would take old builds for fresh.
        for file in (folder / name).rglob("*"):
            file.touch()
        if name != "callboard-cli":
            patches += f'{name} = {{ path = "{folder / name}" }}\n'
    (folder / ".cargo").mkdir()
    (folder / ".cargo/config.toml").write_text(patches)
    return folder


def install(*source, root):
    # Cargo takes an earlier build from Git for fresh, whatever has changed since.
    for fingerprint in TARGET.glob("debug/.fingerprint/callboard-*"):
        shutil.rmtree(fingerprint)
    run("cargo", "install", "--debug", "--root", root, *source, cwd=root)
    return root / "bin/callboard"


def build(project, *dependencies):
    """With the versions that Callboard is tested with, so that no new release can fail this."""
    shutil.copy(CHECKOUT / "Cargo.lock", project)
    with (project / "Cargo.toml").open("a") as manifest:
        manifest.write("\n".join(dependencies))
    run("cargo", "build", cwd=project)
    return TARGET / "debug" / project.name


def check_hosts_the_converter(callboard, project, *dependencies):
    shutil.copytree(CHECKOUT / "examples/unit-converter/src", project / "src", dirs_exist_ok=True)
    server = build(project, *dependencies)
    assert "8.04672" in run(callboard, *CONVERT, server, cwd=project)
    assert "8.04672" in run(callboard, *CONVERT, callboard, "serve", "--", server, cwd=project)


def test_from_a_git_url(repository, tmp_path):
    callboard = install("--locked", "--git", repository.as_uri(), "callboard-cli", root=tmp_path)
    run(callboard, "new", "by-git", cwd=tmp_path)
    manifest = tomllib.loads((tmp_path / "by-git/Cargo.toml").read_text())
    assert manifest["dependencies"] == {"callboard": {"git": repository.as_uri()}}
    check_hosts_the_converter(callboard, tmp_path / "by-git")


def test_from_the_packages(packages):
    shutil.copy(CHECKOUT / "Cargo.lock", packages / "callboard-cli")
    run("cargo", "fetch", cwd=packages / "callboard-cli")
    callboard = install("--locked", "--path", packages / "callboard-cli", root=packages)
    run("cargo", "new", "--vcs=none", "by-package", cwd=packages)
    check_hosts_the_converter(callboard, packages / "by-package", 'callboard = "0.1"')


def test_with_an_older_rusqlite_and_axum(packages):
    run("cargo", "new", "--vcs=none", "own-main", cwd=packages)
    (packages / "own-main/src/main.rs").write_text(OWN_MAIN)
    dependencies = ['callboard = "0.1"', 'rusqlite = "0.32"', 'axum = "0.8"', 'tokio = "1"']
    with subprocess.Popen(
        [build(packages / "own-main", *dependencies)], stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            url = server.stdout.readline().strip()
            assert "sqlite 3." in run(BINARIES / "callboard", "call", url, "version", cwd=packages)
        finally:
            server.kill()
