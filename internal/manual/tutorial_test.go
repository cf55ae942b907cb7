package manual

import (
	"regexp"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	. "github.com/coppice/coppice/internal/testenv"
)

const tutorial = root + "/docs/tutorial.md"

func TestTheTutorialLandsThreeTickets(t *testing.T) {
	t.Parallel()
	w := New(t)
	installCommands(t, w)

	// A reader sees progress and results in one terminal.
	output := w.Sh(w.Dir, "exec 2>&1\n"+strings.Join(blocks(tutorial, "sh"), ""))

	project := w.Path("tea")
	Equal(t, w.Git(project, "show", "main:recipe.txt"), "How to make tea\nBoil the water\nPour it on the leaves\nAdd milk")
	board := w.Sh(project, "spawner ticket list --json")
	Equal(t, gjson.Get(board, "data.tickets.#.stage").Raw, `["done","done","done"]`)
	for _, sample := range blocks(tutorial, "text") {
		if !withAnyIDs(sample).MatchString(output + "\n") {
			t.Errorf("the tutorial shows:\n%s\nbut its commands print:\n%s", sample, output)
		}
	}
}

// withAnyIDs matches sample output, whatever ids its tickets, sessions and commits
// get. In a sample, an id is a word of eight or ten characters with a digit in it.
func withAnyIDs(sample string) *regexp.Regexp {
	words := regexp.MustCompile(`\b(\w{8}|\w{10})\b`)
	pattern := words.ReplaceAllStringFunc(regexp.QuoteMeta(sample), func(word string) string {
		if strings.ContainsAny(word, "0123456789") {
			return `\w+`
		}
		return word
	})
	return regexp.MustCompile(pattern)
}
