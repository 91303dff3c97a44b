#!/bin/sh
# A legacy MCP server whose lists change, whose replies can be dense, and which can stop reading.

reply() { printf '{"jsonrpc":"2.0","id":%s,"result":%s}\n' "$id" "$1"; }
say() { reply "{\"content\":[{\"type\":\"text\",\"text\":\"$1\"}]}"; }
tool() { printf '{"name":"%s","description":"'"$edition"'","inputSchema":{}},' "$@"; }
# dense BEFORE AFTER: a line with a million zeros between them.
dense() { printf '%s[' "$1" && yes 0, | head -n 1000000 | tr -d '\n' && printf '0]%s\n' "$2"; }

edition=1 more=
while read -r line; do
    case $line in *'"id":'*) ;; *) continue ;; esac
    id=${line#*\"id\":}
    id=${id%%[,\}]*}
    head='{"jsonrpc":"2.0","id":'$id
    case $line in
    *'"initialize"'*)
        reply '{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"changing","version":"1"}}'
        ;;
    *'"tools/list"'*)
        echo once >>listings
        # shellcheck disable=SC2086
        all=$(tool cancel_task edition change structured content error log deafen $more)
        reply '{"tools":['"${all%,}"']}'
        ;;
    *'"name":"edition"'*) say "$edition" ;;
        *'"name":"deafen"'*)
        exec <&-
        say $$
        exec sleep 600
        ;;
*'"name":"change"'*)
        edition=$((edition + 1)) more=added
        echo '{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}'
        say changed
        ;;
    *'"name":"structured"'*) dense "$head"',"result":{"content":[{"type":"text","text":"passed"}],"structuredContent":{"a":' '}}}' ;;
    *'"name":"content"'*) dense "$head"',"result":{"content":[{"type":"text","text":"x","stray":' '}]}}' ;;
    *'"name":"error"'*) dense "$head"',"error":{"code":7,"message":"passed","data":' '}}' ;;
    *'"name":"log"'*)
        dense '{"jsonrpc":"2.0","method":"notifications/message","params":{"level":"error","data":' '}}'
        say passed
        ;;
    *) printf '%s,"error":{"code":-32601,"message":"no"}}\n' "$head" ;;
    esac
done
