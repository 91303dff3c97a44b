//! Compiles and runs the snippets in the manual.
#![cfg(doctest)]

macro_rules! pages {
    ($($name:ident: $path:literal,)*) => {$(
        #[doc = include_str!($path)]
        mod $name {}
    )*};
}

pages! {
    readme: "../README.md",
    authorization: "../docs/authorization.md",
    cli: "../docs/cli.md",
    limits: "../docs/limits.md",
    long_running_tools: "../docs/long-running-tools.md",
    monitoring: "../docs/monitoring.md",
    tasks: "../docs/tasks.md",
    writing_tools: "../docs/writing-tools.md",
}
