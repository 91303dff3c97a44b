-- A task may now also be in the stage 'waiting', where it has no owner and does not expire.
ALTER TABLE callboard_tasks ADD COLUMN started BIGINT; -- when its latest attempt began
ALTER TABLE callboard_tasks ADD COLUMN has_undo BIGINT NOT NULL DEFAULT 0; -- until its clean-up is queued
ALTER TABLE callboard_tasks ADD COLUMN task_key TEXT;
ALTER TABLE callboard_tasks ADD COLUMN key_scope TEXT; -- the deployment that made it
-- A short input that only an operator will read. As a part, it would cost each commit another page.
ALTER TABLE callboard_tasks ADD COLUMN input TEXT;
ALTER TABLE callboard_members ADD COLUMN format BIGINT NOT NULL DEFAULT 1;

CREATE INDEX callboard_tasks_waiting ON callboard_tasks (server, due, deployment, tool, caller)
    WHERE stage = 'waiting';
CREATE INDEX callboard_tasks_to_undo ON callboard_tasks (updated)
    WHERE stage = 'finished' AND has_undo > 0;
CREATE UNIQUE INDEX callboard_tasks_keyed ON callboard_tasks (task_key, key_scope)
    WHERE task_key IS NOT NULL;
-- Computed from the status, so that it is also right for what a replica of format 1 writes.
-- Running tasks are few, and leaving them out spares a short task two of three writes to it.
CREATE INDEX callboard_tasks_by_status ON callboard_tasks ((
    CASE substr(status, 11, 4) WHEN 'succ' THEN 'completed' WHEN 'canc' THEN 'cancelled'
        WHEN 'work' THEN CASE WHEN status LIKE '%"questions":{"%' THEN 'input_required' ELSE 'working' END
        ELSE 'failed' END
), server, tool, created, id) WHERE stage <> 'running';

-- A journal is kept in sections of 64 entries. The newest sections have the highest ids, so one
-- commit for many tasks touches few pages. By the task's id, it would touch a page for each.
CREATE TABLE callboard_sections (
    id {serial},
    task TEXT NOT NULL REFERENCES callboard_tasks (id) ON DELETE CASCADE,
    part BIGINT NOT NULL,
    UNIQUE (task, part)
);

CREATE TABLE callboard_journal (
    section BIGINT NOT NULL REFERENCES callboard_sections (id) ON DELETE CASCADE,
    number BIGINT NOT NULL, -- its position in its task's journal
    is_passing BIGINT NOT NULL, -- 1 if the next checkpoint forgets it
    body TEXT NOT NULL,
    PRIMARY KEY (section, number)
);
