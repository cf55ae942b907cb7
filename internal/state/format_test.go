package state_test

import (
	"os"
	"strconv"
	"testing"

	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"

	"github.com/coppice/coppice/internal/state"
	. "github.com/coppice/coppice/internal/testenv"
)

type part struct {
	Name string `json:"name"`
}

type sample struct {
	Title string          `json:"title,omitempty"`
	Site  string          `json:"site,omitempty"`
	Owner *part           `json:"owner,omitempty"`
	List  []part          `json:"list,omitempty"`
	ByKey map[string]part `json:"byKey,omitempty"`
}

var sampleFormat = state.Format[sample]{Version: 2, VersionOf: func(s sample) int {
	if s.Site != "" {
		return 2
	}
	return 1
}}

func TestARewriteKeepsWhatItDoesNotKnow(t *testing.T) {
	cases := []struct {
		name, stored, want string
		change             func(*sample)
	}{{
		name:   "a field at the top",
		stored: `{"version": 1, "later": [1, {"a": 12345678901234567890}], "title": "old"}`,
		change: func(s *sample) { s.Title = "new" },
		want:   `{"version":1,"title":"new","later":[1,{"a":12345678901234567890}]}`,
	}, {
		name:   "a cleared field stays cleared, however it was spelled",
		stored: `{"version": 1, "Title": "old", "owner": {"name": "a", "later": 1}}`,
		change: func(s *sample) { *s = sample{} },
		want:   `{"version":1}`,
	}, {
		name:   "a field of a value that is unchanged",
		stored: `{"version": 1, "owner": {"name": "a", "later": 1}}`,
		change: func(s *sample) { s.Title = "new" },
		want:   `{"version":1,"title":"new","owner":{"name":"a","later":1}}`,
	}, {
		name:   "not a field of a value that was replaced",
		stored: `{"version": 1, "owner": {"name": "a", "later": 1}}`,
		change: func(s *sample) { s.Owner = &part{Name: "b"} },
		want:   `{"version":1,"owner":{"name":"b"}}`,
	}, {
		name:   "a field of an element that moved",
		stored: `{"version": 1, "list": [{"name": "a", "later": 1}, {"name": "b", "later": 2}]}`,
		change: func(s *sample) { s.List = append(s.List[1:], part{Name: "c"}) },
		want:   `{"version":1,"list":[{"name":"b","later":2},{"name":"c"}]}`,
	}, {
		name:   "a field in a map, but no deleted entry",
		stored: `{"version": 1, "byKey": {"a.b": {"name": "a", "later": 1}, "gone": {"name": "b"}}}`,
		change: func(s *sample) { delete(s.ByKey, "gone") },
		want:   `{"version":1,"byKey":{"a.b":{"name":"a","later":1}}}`,
	}, {
		name:   "the version rises only for what needs it",
		stored: `{"version": 1}`,
		change: func(s *sample) { s.Site = "here" },
		want:   `{"version":2,"site":"here"}`,
	}, {
		name:   "and falls again",
		stored: `{"version": 2, "site": "here"}`,
		change: func(s *sample) { s.Site = "" },
		want:   `{"version":1}`,
	}, {
		name:   "unless an unknown field may need it",
		stored: `{"version": 2, "site": "here", "later": 1}`,
		change: func(s *sample) { s.Site = "" },
		want:   `{"version":2,"later":1}`,
	}}
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			w := New(t)
			w.Write(w.Path("file"), c.stored)
			Check(t, sampleFormat.Update(t.Context(), w.Path("file"), func(s *sample) error {
				c.change(s)
				return nil
			}))
			Equal(t, gjson.Get(w.Read(w.Path("file")), "@ugly").Raw, c.want)
		})
	}
}

func TestARewriteNeverReplacesANewerVersion(t *testing.T) {
	w := New(t)
	w.Write(w.Path("file"), `{"version": 3}`)
	Is(t, sampleFormat.Rewrite(w.Path("file"), sample{}), state.ErrNewer)
	Equal(t, w.Read(w.Path("file")), `{"version": 3}`)
}

func TestAFleetingFileIsAlwaysWholeAndLeavesNothingBeside(t *testing.T) {
	format := state.Format[sample]{Version: 1, Fleeting: true}
	dir := t.TempDir()
	path := dir + "/job.json"
	Check(t, format.Write(path, sample{Title: "first"}))
	var writer errgroup.Group
	writer.Go(func() error {
		for n := range 200 {
			if err := format.Rewrite(path, sample{Title: strconv.Itoa(n)}); err != nil {
				return err
			}
		}
		return nil
	})
	for range 1000 {
		_, err := format.Read(path)
		Check(t, err)
	}
	Check(t, writer.Wait())
	Equal(t, Must(format.Read(path)).Title, "199")
	Equal(t, len(Must(os.ReadDir(dir))), 1)
}
