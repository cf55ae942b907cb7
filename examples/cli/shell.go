package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/coppice/coppice/server"
)

// posixFunction wraps coppice for bash and zsh. A program cannot change its
// shell's directory, so the function does that with the path that switch prints.
const posixFunction = `coppice() {
  if [ "$1" = switch ] && [ $# -eq 2 ] && [ "${2#-}" = "$2" ]; then
    local dir
    dir=$(command coppice "$@") && cd -- "$dir" && printf '%s\n' "$dir"
  else
    command coppice "$@"
  fi
}
`

// fishFunction is [posixFunction] for fish.
const fishFunction = `function coppice
  if test (count $argv) -eq 2; and test "$argv[1]" = switch; and not string match -q -- '-*' $argv[2]
    set -l dir (command coppice $argv); and cd $dir; and echo $dir
  else
    command coppice $argv
  end
end
`

// shellFunctions holds the function for each shell that shell-init knows.
var shellFunctions = map[string]string{
	"bash": posixFunction,
	"zsh":  posixFunction,
	"fish": fishFunction,
}

func (a *app) shellInit() *cobra.Command {
	return command("shell-init bash|zsh|fish", "Print the function that lets switch change directory",
		"eval \"$(coppice shell-init bash)\"\n"+
			"  coppice shell-init fish | source",
		cobra.ExactArgs(1),
		func(_ context.Context, args []string) error {
			script, known := shellFunctions[args[0]]
			if !known {
				return server.Refusal("usage", fmt.Sprintf("there is no integration for %q", args[0]), "Use bash, zsh or fish.")
			}
			return show(a, map[string]string{"script": script}, script)
		})
}
