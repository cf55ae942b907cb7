package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/coppice/coppice/server/sessions"
	"github.com/coppice/coppice/server/tickets"
)

func (a *app) logs() *cobra.Command {
	var opts sessions.LogOptions
	var screen bool
	cmd := a.command("logs SESSION", "Print what an agent has said and done", cobra.ExactArgs(1),
		func(ctx context.Context, foreman *tickets.Foreman, args []string) error {
			id := sessionID(ctx, foreman, args[0])
			logs := foreman.Sessions().Logs
			if isElsewhere(ctx, foreman, id) {
				logs = foreman.Logs
			}
			if screen {
				output, err := foreman.Sessions().Output(ctx, id)
				if err != nil {
					return err
				}
				return showText(a, map[string]string{"output": output}, output)
			}
			copyLog := func(w io.Writer) error { return unlessInterrupted(logs(ctx, id, w, &opts)) }
			if a.json {
				return a.streamEnvelope(copyLog)
			}
			return copyLog(a.stdout)
		})
	cmd.Flags().BoolVarP(&opts.Follow, "follow", "f", false, "go on until the agent ends")
	cmd.Flags().IntVarP(&opts.Tail, "tail", "n", 0, "start this many `lines` before the end")
	cmd.Flags().BoolVar(&screen, "screen", false, "print what the agent's window shows")
	cmd.MarkFlagsMutuallyExclusive("screen", "follow")
	cmd.MarkFlagsMutuallyExclusive("screen", "tail")
	return cmd
}

// streamEnvelope prints the envelope with a log as its output, and never holds the
// whole log in memory.
func (a *app) streamEnvelope(copyLog func(io.Writer) error) error {
	reader, writer := io.Pipe()
	defer reader.Close()
	go func() { writer.CloseWithError(copyLog(writer)) }()
	log := bufio.NewReader(reader)
	if _, err := log.Peek(1); err != nil && !errors.Is(err, io.EOF) {
		return err
	}

	fmt.Fprint(a.stdout, `{"success":true,"data":{"output":"`)
	defer fmt.Fprintln(a.stdout, `"}}`)
	for {
		part, err := readWholeCharacters(log)
		quoted, _ := json.Marshal(part) // A string always can be.
		fmt.Fprintf(a.stdout, "%s", quoted[1:len(quoted)-1])
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
	}
}

func readWholeCharacters(reader *bufio.Reader) (string, error) {
	const partSize = 64 << 10
	var part strings.Builder
	for part.Len() < partSize {
		character, _, err := reader.ReadRune()
		if err != nil {
			return part.String(), err
		}
		part.WriteRune(character)
	}
	return part.String(), nil
}
