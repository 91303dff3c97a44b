-- What a workbench with `--deployment kept` stores for the API key's subject `ada`, in format 1.
-- Every later version must read these, so they are never edited.
PRAGMA application_id = 0x43616c6c;
PRAGMA user_version = 1;
PRAGMA journal_mode = WAL;

-- The session e0f9a50e555b1b6bad23f53eae6a1949.
INSERT INTO callboard_records VALUES (
    'workbench', 'session UGGtS+uJ9gsJ622IbduMLm6aS2ACnJddmS9s7TxHjc4', 9000000000000,
    '{"owner":"[\"api-key\",\"ada\"]","client":{"revision":"2025-11-25","capabilities":23,"info":["wire","1"]},"log_level":"error","resources":[11403653855366081288]}'
);

INSERT INTO callboard_tasks VALUES (
    '00000000000000000000000000000001', 'workbench', '319608e0f8110e3defb7e0c061c22d8e',
    '["api-key","ada"]', 'job_once', 'finished', 2, 'gone', 1, 1, 1, 0,
    1700000000000, 1700000000001, 1700000000000, 86400000, 9000000000000,
    '{"state":"succeeded","message":null,"progress":null,"questions":{}}',
    '{"result":{"content":[{"type":"text","text":"done"}],"structuredContent":{"attempt":1,"resumed_from":0},"isError":false}}'
), (
    '00000000000000000000000000000002', 'workbench', '319608e0f8110e3defb7e0c061c22d8e',
    '["api-key","ada"]', 'job_once', 'finished', 2, 'gone', 1, 1, 1, 0,
    1700000000000, 1700000000001, 1700000000000, 86400000, 9000000000000,
    '{"state":"failed","message":"Cut off","progress":null,"questions":{}}',
    '{"error":{"code":-31003,"message":"Cut off"}}'
), (
    '00000000000000000000000000000003', 'workbench', '319608e0f8110e3defb7e0c061c22d8e',
    '["api-key","ada"]', 'job', 'running', 1, 'gone', 1, 1, 3, 0,
    1700000000000, 1700000000000, 1700000000000, 86400000, NULL,
    '{"state":"working","message":null,"progress":null,"questions":{}}', NULL
);

INSERT INTO callboard_task_parts VALUES (
    '00000000000000000000000000000003', 'input',
    '{"revision":"2026-07-28","arguments":"{\"steps\": 2, \"step_ms\": 1}","capabilities":55,"client":{"name":"host","version":"1"},"meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28"},"caller":{"known":{"issuer":"api-key","subject":"ada","scopes":["read"],"others":{},"key":"[\"api-key\",\"ada\"]"}},"resolved":{},"attempt":null,"trace":{"tracestate":"","traceparent":"00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"}}'
), ('00000000000000000000000000000003', 'checkpoint', '1');
