package main

import (
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
	"unicode"
)

const (
	// columnGap is the number of spaces between the columns of a table.
	columnGap = 2
	// shortCommitLength is how much of a commit's hash is shown.
	shortCommitLength = 8
	// shellSpecials are the characters that make a word need quotes in a shell.
	shellSpecials = " \t\n'\"\\$`&|;<>()*?[]#~!{}"
)

// table lines rows up in columns.
func table(rows [][]string) string {
	var aligned strings.Builder
	columns := tabwriter.NewWriter(&aligned, 0, 0, columnGap, ' ', 0)
	for _, row := range rows {
		fmt.Fprintln(columns, printable(strings.Join(row, "\t")))
	}
	_ = columns.Flush() // A strings.Builder cannot fail.

	// A row whose last cell is empty ends in padding.
	var trimmed strings.Builder
	for line := range strings.Lines(aligned.String()) {
		trimmed.WriteString(strings.TrimRight(line, " \n") + "\n")
	}
	return trimmed.String()
}

// printable replaces control characters with "?". Names come from files in a
// cloned repository, and must not be able to send commands to the terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if r == '\t' || unicode.IsGraphic(r) {
			return r
		}
		return '?'
	}, text)
}

// when returns text if the condition holds, and otherwise "".
func when(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}

// commaList joins the items that are not empty.
func commaList(items ...string) string {
	items = slices.DeleteFunc(items, func(item string) bool { return item == "" })
	return strings.Join(items, ", ")
}

func shortCommit(hash string) string {
	return hash[:min(shortCommitLength, len(hash))]
}

// shellWords writes argv as a line that the user can paste into a shell.
func shellWords(argv []string) string {
	var words []string
	for _, word := range argv {
		if strings.ContainsAny(word, shellSpecials) {
			word = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
		words = append(words, word)
	}
	return strings.Join(words, " ")
}
