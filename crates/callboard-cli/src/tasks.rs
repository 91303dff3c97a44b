//! `callboard tasks`: a server's tasks, through its admin address.

use std::time::Duration;

use comfy_table::{Table, presets};
use reqwest::{Method, StatusCode, Url};
use serde_json::Value;

use crate::{Failure, block_on, terminal};

const PATIENCE: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub(crate) struct Tasks {
    #[command(subcommand)]
    action: Action,
    /// The server's admin address
    #[arg(long, global = true, value_name = "URL", default_value = "http://127.0.0.1:9464")]
    admin: String,
    /// The admin token. One that a server on this machine has made is found without this
    #[arg(long, global = true, env = "CALLBOARD_ADMIN_TOKEN", hide_env_values = true)]
    admin_token: Option<String>,
    /// Print the server's answer as JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List tasks, newest first
    List {
        /// Only those with this status
        #[arg(long, value_parser = ["working", "input_required", "completed", "failed", "cancelled"])]
        status: Option<String>,
        /// Only those of this tool
        #[arg(long)]
        tool: Option<String>,
        /// The most to show, up to 1000 [default: 100]
        #[arg(long)]
        limit: Option<u32>,
        /// Go on from where an earlier list ended
        #[arg(long)]
        cursor: Option<String>,
    },
    /// Show a task's attempts and steps, what it waits for, and why it failed
    Show {
        /// The task's id
        id: String,
        /// The position of the first step to show, from 0 [default: the last 100]
        #[arg(long)]
        from: Option<u32>,
    },
    /// Run a failed or cancelled task again from its failed step, as a new task
    Retry {
        /// The task's id
        id: String,
    },
    /// Cancel a task
    Cancel {
        /// The task's id
        id: String,
    },
}

impl Tasks {
    pub(crate) fn run(self) -> Result<(), Failure> {
        let answer = block_on(self.ask())??;
        Ok(terminal::print(&match self.action {
            _ if self.json => format!("{answer:#}"),
            Action::List { .. } => list(&answer),
            Action::Show { .. } => show(&answer),
            Action::Retry { .. } => format!("The retry is the task {}.", text(&answer["id"])),
            Action::Cancel { .. } => "The task is cancelled.".into(),
        })?)
    }

    fn request(&self) -> Result<(Method, Url), Failure> {
        let number = |it: &Option<u32>| it.map(|it| it.to_string());
        let (method, path, query) = match &self.action {
            Action::List { status, tool, limit, cursor } => {
                let named = [
                    ("status", status),
                    ("tool", tool),
                    ("cursor", cursor),
                    ("limit", &number(limit)),
                ];
                (Method::GET, vec![], named.map(|(name, it)| (name, it.clone())).into())
            }
            Action::Show { id, from } => {
                (Method::GET, vec![id.trim()], vec![("from", number(from))])
            }
            Action::Retry { id } => (Method::POST, vec![id.trim(), "retry"], vec![]),
            Action::Cancel { id } => (Method::POST, vec![id.trim(), "cancel"], vec![]),
        };
        let scheme = if self.admin.contains("://") { "" } else { "http://" };
        let not_a_url = || Failure::usage(format!("--admin {} is not a URL", self.admin));
        let mut url =
            Url::parse(&format!("{scheme}{}", self.admin.trim())).map_err(|_| not_a_url())?;
        url.path_segments_mut()
            .map_err(|()| not_a_url())?
            .pop_if_empty()
            .extend(["api", "tasks"])
            .extend(path);
        url.query_pairs_mut()
            .extend_pairs(query.into_iter().filter_map(|(name, it)| Some((name, it?))));
        Ok((method, url))
    }

    /// The one that was given, or that the logged link has, or that a server here has made.
    fn token(&self, url: &Url) -> Option<String> {
        let kept = || {
            let addresses = url.socket_addrs(|| None).ok()?.into_iter();
            let mut files = addresses.filter_map(callboard::__private::admin_token_file);
            files.find_map(|file| std::fs::read_to_string(file).ok())
        };
        let linked = url.fragment().and_then(|it| it.strip_prefix("token="));
        let given = self.admin_token.as_deref().filter(|it| !it.is_empty()).or(linked);
        given.map(|it| it.trim().into()).or_else(kept)
    }

    async fn ask(&self) -> Result<Value, Failure> {
        let (method, url) = self.request()?;
        let address = url.origin().ascii_serialization();
        let unreachable = |error: reqwest::Error| {
            let causes =
                std::iter::successors(Some(&error as &dyn std::error::Error), |it| it.source());
            Failure::unreachable(format!(
                "cannot reach {address}: {}",
                causes.last().unwrap_or(&error)
            ))
        };
        // No proxy gets to see the token on its way to this machine.
        let is_local =
            url.socket_addrs(|| None).is_ok_and(|all| all.iter().all(|it| it.ip().is_loopback()));
        let client = reqwest::Client::builder()
            .timeout(PATIENCE)
            .redirect(reqwest::redirect::Policy::none());
        let client =
            if is_local { client.no_proxy() } else { client }.build().map_err(unreachable)?;
        let request = client.request(method, url.clone());
        let request = self.token(&url).into_iter().fold(request, |it, token| it.bearer_auth(token));
        let response = request.send().await.map_err(unreachable)?;
        let (status, body) = (response.status(), response.text().await.map_err(unreachable)?);
        match serde_json::from_str(&body) {
            Ok(answer) if status.is_success() => Ok(answer),
            _ if status == StatusCode::UNAUTHORIZED => {
                Err(Failure::refused("the server wants its admin token: set CALLBOARD_ADMIN_TOKEN"))
            }
            _ => {
                let why: String =
                    body.lines().next().unwrap_or_default().chars().take(300).collect();
                Err(Failure::refused(format!("{address} answered {status}: {why}")))
            }
        }
    }
}

/// One line, whatever the value holds.
fn text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => terminal::harmless(text).replace('\n', "\\n"),
        other => terminal::harmless(&other.to_string()),
    }
}

/// Each column is a heading and the member that fills it.
fn table(rows: &Value, columns: &[(&str, &str)]) -> Option<String> {
    let mut table = Table::new();
    table.load_style(presets::NOTHING);
    table.set_header(columns.iter().map(|(heading, _)| heading));
    for row in rows.as_array().filter(|rows| !rows.is_empty())? {
        table.add_row(columns.iter().map(|(_, member)| text(&row[member])));
    }
    Some(table.trim_fmt())
}

fn list(answer: &Value) -> String {
    let columns = [
        ("ID", "id"),
        ("TOOL", "tool"),
        ("STATUS", "status"),
        ("CREATED", "createdAt"),
        ("MESSAGE", "message"),
    ];
    let more = answer["nextCursor"]
        .as_str()
        .map(|_| format!("\n\nFor more: --cursor {}", text(&answer["nextCursor"])));
    table(&answer["tasks"], &columns).unwrap_or("There are no such tasks.".into())
        + &more.unwrap_or_default()
}

fn show(task: &Value) -> String {
    let questions = task["waitingFor"]["questions"].as_object().into_iter().flatten();
    let asked =
        questions.map(|(_, it)| ("Asks", it["params"].get("message").unwrap_or(&it["method"])));
    let facts = [
        ("Task", &task["id"]),
        ("Tool", &task["tool"]),
        ("Status", &task["status"]),
        ("Message", &task["message"]),
        ("Cause", &task["cause"]),
        ("Caller", &task["caller"]),
        ("Arguments", &task["arguments"]),
        ("Created", &task["createdAt"]),
        ("Wakes", &task["waitingFor"]["until"]),
        ("Result", &task["result"]),
        (if task["isCleanUp"] == true { "Undoes" } else { "Follows" }, &task["follows"]),
        ("Clean-up", &task["cleanUp"]),
        ("Retry", &task["retry"]),
        ("Steps", &task["stepCount"]),
    ];
    let facts = facts.into_iter().chain(asked).filter(|(_, value)| !value.is_null());
    let facts: Vec<_> = facts.map(|(name, value)| format!(" {name:<10} {}", text(value))).collect();
    let attempts = [("ATTEMPT BEGAN", "startedAt"), ("ENDED", "endedAt"), ("OUTCOME", "outcome")];
    let steps = [
        ("STEP", "name"),
        ("#", "number"),
        ("KIND", "kind"),
        ("STATUS", "status"),
        ("TRIES", "tries"),
        ("BEGAN", "startedAt"),
        ("ENDED", "endedAt"),
        ("CAUSE", "cause"),
    ];
    let parts = [
        Some(facts.join("\n")),
        table(&task["attempts"], &attempts),
        table(&task["steps"], &steps),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join("\n\n")
}
