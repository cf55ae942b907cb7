#!/bin/sh
# Makes board.svg, the README's picture. It runs the real `spawner board` on a scratch
# project with stand-in agents, and draws the screen. It needs Go, git and tmux.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
columns=92
rows=20

scratch=$(mktemp -d)
private_tmux() { tmux -u -f /dev/null -S "$scratch/tmux" "$@"; }
work_pid=
busy_tickets=
clean_up() {
  set +e
  private_tmux kill-server 2>/dev/null
  [ -z "$work_pid" ] || { kill "$work_pid"; wait "$work_pid"; }
  for ticket in $busy_tickets; do spawner stop "$ticket" >/dev/null; done
  rm -rf "${scratch:?}"
}
trap clean_up EXIT
trap 'exit 1' HUP INT TERM

go -C "$here/../.." build -o "$scratch/bin/coppice" ./examples/cli
go -C "$here/../.." build -o "$scratch/bin/spawner" ./examples/spawner

# From here on, nothing sees your own settings.
export HOME="$scratch/home" PATH="$scratch/bin:$PATH" GIT_CONFIG_NOSYSTEM=1
unset XDG_CONFIG_HOME XDG_CACHE_HOME CLAUDE_CONFIG_DIR GIT_CONFIG_GLOBAL NO_COLOR
mkdir "$HOME"
git config --global user.name Example
git config --global user.email example@example.com

git init -q -b main "$scratch/shop"
cd "$scratch/shop"
cp "$here/agent.sh" .
cat >.coppice.json <<'END'
{"agent": {"command": ["sh", "agent.sh"]}, "tickets": {"commit": true, "merge": "squash", "review": true}}
END
git add .
git commit -q -m Start
coppice trust --yes >/dev/null 2>&1

# One at a time, these two come to wait for a person: for a review, and for an answer.
search=$(spawner ticket create 'Add the search API')
spawner ticket create 'Fix the login page' >/dev/null
spawner work --launcher process >"$scratch/work.log" 2>&1 || true # It exits with 1, since a ticket is stuck.

# Two more take up both agents, and the rest must wait.
busy_tickets="$(spawner ticket create 'Cache the images') $(spawner ticket create 'Export orders as CSV')"
spawner ticket create 'Translate the checkout' >/dev/null
spawner ticket create 'Add the search page' --after "$search" >/dev/null
spawner work --agents 2 --watch --launcher process >>"$scratch/work.log" 2>&1 &
work_pid=$!

# wait_for TEXT waits until the board shows TEXT.
wait_for() {
  for _ in $(seq 100); do
    if private_tmux capture-pane -p | grep -qF "$1"; then return; fi
    sleep 0.2
  done
  echo "The board never showed \"$1\":" >&2
  private_tmux capture-pane -p >&2
  cat "$scratch/work.log" >&2
  exit 1
}

private_tmux new-session -d -x "$columns" -y "$rows" spawner board
wait_for 'Bash: go test'
wait_for 'Edit: export.go'
private_tmux send-keys 3 # the diff of the first ticket, which is in review
wait_for '+func Search'
private_tmux capture-pane -p -e -N >"$scratch/screen"
LC_ALL=C awk -v columns="$columns" -v rows="$rows" -f "$here/svg.awk" "$scratch/screen" >"$here/board.svg"
echo "Wrote $here/board.svg."
