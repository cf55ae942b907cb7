#!/bin/sh
# A stand-in agent for the picture of the board. Its ticket's title says how far it gets.
for prompt in "$@"; do :; done

call() {
  printf '{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"%s","arguments":%s}}\n' "$1" "$2" | spawner mcp
}

# keep_working COST DETAIL stays busy until make.sh stops the agent.
keep_working() {
  spawner report working --cost-usd "$1" --detail "$2"
  sleep 120
}

case $prompt in
'Add the search API'*)
  cat >search.go <<'END'
package shop

func Search(query string) []Item { return index.Find(query, 50) }
END
  spawner report working --cost-usd 0.42
  call approve '{"commit_message": "Add Search"}'
  ;;
'Fix the login page'*)
  spawner report working --cost-usd 0.18
  call askQuestion '{"question": "Keep the old URL?"}'
  ;;
'Cache the images'*) keep_working 0.31 'Bash: go test ./...' ;;
'Export orders as CSV'*) keep_working 0.09 'Edit: export.go' ;;
esac
