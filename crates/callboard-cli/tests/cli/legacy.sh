#!/bin/sh
# A legacy MCP server with bad habits. It relies on the order of the members that Callboard sends.
reply() { printf '{"jsonrpc":"2.0","id":%s,"result":%s}\n' "$id" "$1"; }
say() { reply "{\"content\":[{\"type\":\"text\",\"text\":\"$1\"}]}"; }
tool() { printf '{"name":"%s","inputSchema":{}},' "$@"; }
# requests COUNT METHOD, each with an id of a kilobyte.
requests() {
    for number in $(seq "$1"); do
        printf '{"jsonrpc":"2.0","id":"%01000d","method":"%s","params":{}}\n' "$number" "$2"
    done
}

trap 'echo saved >farewell; exit' TERM
watched=0
echo 'Starting up!'
echo 'a line for the log' >&2
while read -r line; do
    case $line in
    *'"notifications/cancelled"'*) echo once >>cancels && continue ;;
    *'"id":'*) ;;
    *) continue ;;
    esac
    id=${line#*\"id\":}
    id=${id%%[,\}]*}
    case $line in
    *'"initialize"'*)
        reply '{"protocolVersion":"2025-06-18","capabilities":{"tools":{},"resources":{"subscribe":true}},"serverInfo":{"name":"old","version":"1"}}'
        ;;
    *'"tools/list"'*)
        plain=$(tool pid env die hang ignore stall flood burst pester watched)
        reply '{"tools":['"$plain"'{"name":"odd","inputSchema":{"properties":{"a":true}}}]}'
        ;;
    *'"resources/list"'*) reply '{"resources":[]}' ;;
    *'"resources/subscribe"'*) watched=$((watched + 1)) && reply '{}' ;;
    *'"resources/unsubscribe"'*) watched=$((watched - 1)) && reply '{}' ;;
    *'"name":"watched"'*) say "$watched" ;;
    *'"name":"pid"'*) printf 'junk with no newline' && say $$ ;;
    *'"name":"env"'*) say "${GIVEN-} ${SECRET-unset}" ;;
    *'"name":"die"'*) echo once >>deaths && exit 1 ;;
    *'"name":"hang"'*) sleep 600 ;;
    *'"name":"ignore"'*) echo once >>ignored ;;
    *'"name":"stall"'*) touch stalled && until [ -e released ]; do sleep 0.05; done && say resumed ;;
    *'"name":"flood"'*) requests 3000 ping && say flooded ;;
    *'"name":"burst"'*)
        requests 3000 ping &
        sleep 1
        head -n 3000 >answers
        say read
        ;;
    *'"name":"pester"'*) requests 65 elicitation/create && head -n 1 >answers && say read ;;
    *) printf '{"jsonrpc":"2.0","id":%s,"error":{"code":-32601,"message":"no"}}\n' "$id" ;;
    esac
done
