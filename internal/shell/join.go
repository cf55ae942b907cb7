package shell

import "strings"

// harmless are the characters that mean nothing to a shell.
const harmless = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./=:@"

// Join writes a command for a person to paste, or for a client's shell to run.
// It quotes only the words that need it.
func Join(argv ...string) string {
	words := make([]string, len(argv))
	for i, word := range argv {
		words[i] = word
		if word == "" || strings.Trim(word, harmless) != "" {
			words[i] = Quote(word)
		}
	}
	return strings.Join(words, " ")
}
