#!/bin/sh
# A legacy MCP server with bad habits. It relies on the order of the members that Callboard sends.
reply() { printf '{"jsonrpc":"2.0","id":%s,"result":%s}\n' "$id" "$1"; }
say() { reply "{\"content\":[{\"type\":\"text\",\"text\":\"$1\"}]}"; }
tool() { printf '{"name":"%s","inputSchema":{}},' "$@"; }

trap 'echo saved >farewell; exit' TERM
echo 'Starting up!'
echo 'a line for the log' >&2
while read -r line; do
    case $line in *'"id":'*) ;; *) continue ;; esac
    id=${line#*\"id\":}
    id=${id%%[,\}]*}
    case $line in
    *'"initialize"'*)
        reply '{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"old","version":"1"}}'
        ;;
    *'"tools/list"'*)
        reply "{\"tools\":[$(tool pid env die hang)"'{"name":"odd","inputSchema":{"properties":{"a":true}}}]}'
        ;;
    *'"name":"pid"'*) printf 'junk with no newline' && say $$ ;;
    *'"name":"env"'*) say "${GIVEN-} ${SECRET-unset}" ;;
    *'"name":"die"'*) echo once >>deaths && exit 1 ;;
    *'"name":"hang"'*) sleep 600 ;;
    *) printf '{"jsonrpc":"2.0","id":%s,"error":{"code":-32601,"message":"no"}}\n' "$id" ;;
    esac
done
