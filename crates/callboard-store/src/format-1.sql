CREATE TABLE callboard_tasks (
    id TEXT PRIMARY KEY,
    server TEXT NOT NULL,
    deployment TEXT NOT NULL,
    caller TEXT NOT NULL,
    tool TEXT NOT NULL,
    stage TEXT NOT NULL, -- queued, running or finished
    version BIGINT NOT NULL, -- counts writes
    owner TEXT, -- the member that runs it
    fence BIGINT NOT NULL, -- counts starts, and is never taken back
    attempts BIGINT NOT NULL, -- the starts that count against max_attempts
    max_attempts BIGINT NOT NULL,
    is_retry BIGINT NOT NULL, -- 1 if it was last queued because its run was cut off
    created BIGINT NOT NULL,
    updated BIGINT NOT NULL,
    due BIGINT NOT NULL, -- when it may next start
    keep BIGINT NOT NULL, -- how long it is kept once finished
    expires BIGINT, -- null while it runs
    status TEXT NOT NULL,
    outcome TEXT
);
CREATE INDEX callboard_tasks_queued ON callboard_tasks (deployment, tool, due) WHERE stage = 'queued';
CREATE INDEX callboard_tasks_running ON callboard_tasks (owner) WHERE stage = 'running';
CREATE INDEX callboard_tasks_expiring ON callboard_tasks (expires) WHERE expires IS NOT NULL;
CREATE INDEX callboard_tasks_listed ON callboard_tasks (deployment, caller, created, id);

-- A task's input and its checkpoint, apart so that a write to one copies nothing else.
CREATE TABLE callboard_task_parts (
    task TEXT NOT NULL REFERENCES callboard_tasks (id) ON DELETE CASCADE,
    part TEXT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (task, part)
);

CREATE TABLE callboard_members (
    id TEXT PRIMARY KEY,
    deployment TEXT NOT NULL,
    lease_ends BIGINT NOT NULL
);

CREATE TABLE callboard_mail (
    number {serial}, -- never used twice, so a delete can be repeated
    member TEXT NOT NULL REFERENCES callboard_members (id) ON DELETE CASCADE,
    body TEXT NOT NULL
);
CREATE INDEX callboard_mail_waiting ON callboard_mail (member, number);

CREATE TABLE callboard_records (
    server TEXT NOT NULL,
    name TEXT NOT NULL,
    expires BIGINT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (name, server)
);
CREATE INDEX callboard_records_expiring ON callboard_records (expires);
