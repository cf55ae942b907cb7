package tty

import (
	"strings"
	"testing"
	"unicode"

	"pgregory.net/rapid"

	. "github.com/coppice/coppice/internal/testenv"
)

func TestMain(m *testing.M) { Main(m) }

func TestPlainKeepsOnlyText(t *testing.T) {
	for given, want := range map[string]string{
		"a\tb\r\nc":                     "a\tb\nc",
		"\x1b[1;31mred\x1b[0m":          "red",
		"\x1b]52;c;c2VjcmV0\x07after":   "after",
		"\x1b]0;title\x1b\\after":       "after",
		"10%\r20%":                      "10%\n20%",
		"end\x1b[201~\x03\u009bhere":    "endhere",
		"\x1b]never ended\nnext line é": "\nnext line é",
	} {
		Equal(t, Plain(given), want)
	}
}

func TestOutputIsTheSameHoweverItIsCutAndHasNoControls(t *testing.T) {
	parts := rapid.SampledFrom([]string{"\x1b", "[", "]", "0;", "?", "2004", "h", "m", "\a", "\r", "\n", "\t", "é", "\x03", "text"})
	rapid.Check(t, func(t *rapid.T) {
		stream := []byte(strings.Join(rapid.SliceOf(parts).Draw(t, "parts"), ""))
		cut := rapid.IntRange(0, len(stream)).Draw(t, "cut")
		var whole, halves Output
		want := string(whole.Text(stream))
		got := string(halves.Text(stream[:cut])) + string(halves.Text(stream[cut:]))
		isControl := func(r rune) bool { return unicode.IsControl(r) && r != '\n' && r != '\t' }
		if got != want || whole.Title != halves.Title || strings.ContainsFunc(Plain(string(stream)), isControl) {
			t.Fatalf("got %q, and whole %q", got, want)
		}
	})
}

func TestOnlyAPersonsKeysCountAsPressed(t *testing.T) {
	for sent, want := range map[string]bool{
		"a": true, "\x1b": true, "\x1b[A": true,
		"\x1b[I": false, "\x1b[?1;2c": false, "\x1b[12;40R": false, "\x1b]11;rgb:0/0/0\x1b\\": false, "\x1b[<0;1;1M": false,
	} {
		var input Input
		if input.Read([]byte(sent)) != want {
			t.Errorf("%q should give %t", sent, want)
		}
	}
}
