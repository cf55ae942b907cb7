package tickets

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base32"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/coppice/coppice/internal/fault"
)

// Imported is what an import did.
type Imported struct {
	Added []Ticket `json:"added"`
	// Existing are the ids of the tickets that an earlier import made. They stay as they are.
	Existing []string `json:"existing"`
}

// issue is one entry of `gh issue list --json number,title,body,url`.
type issue struct {
	Number int    `json:"number"`
	Title  string `json:"title"`
	Body   string `json:"body"`
	URL    string `json:"url"`
}

const longestImport = 64 << 20

// Import adds a ticket for each issue in what `gh issue list --json number,title,body,url`
// prints, the lowest number first. A ticket's id comes from its issue's URL, so a
// second import adds no duplicates. If any entry is wrong, none is added.
func (b *Board) Import(ctx context.Context, r io.Reader) (Imported, error) {
	issues, err := readIssues(r)
	if err != nil {
		return Imported{}, fault.Hint(err, "Give it what `gh issue list --json number,title,body,url` prints. Nothing was added.")
	}
	slices.SortStableFunc(issues, func(a, b issue) int { return cmp.Compare(a.Number, b.Number) })

	defer b.memo.forget()
	imported := Imported{Added: []Ticket{}, Existing: []string{}} // [] in JSON, not null
	for _, issue := range issues {
		t := newTicket(issue.ticketID(), Draft{Title: issue.Title, Body: issue.Body})
		t.URL = issue.URL
		err := b.store.Create(ctx, t)
		switch {
		case errors.Is(err, ErrConflict):
			imported.Existing = append(imported.Existing, t.ID)
		case err != nil:
			return imported, err
		default:
			imported.Added = append(imported.Added, b.withStage(ctx, t))
		}
	}
	return imported, nil
}

func (i issue) ticketID() string {
	digest := sha256.Sum256([]byte(cmp.Or(i.URL, strconv.Itoa(i.Number))))
	return strings.ToLower(base32.StdEncoding.EncodeToString(digest[:])[:idLength])
}

func readIssues(r io.Reader) (issues []issue, err error) {
	data, err := readText(r, longestImport)
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(data, &issues); err != nil {
		return nil, fault.Errorf(ErrInvalid, "that is not a JSON list of issues: %w", err)
	}
	var problems []error
	for i, issue := range issues {
		err := checkText(issue.Title, issue.Body)
		if issue.URL == "" && issue.Number == 0 {
			err = fault.Errorf(ErrInvalid, "an issue needs a url or a number")
		}
		if err != nil {
			problems = append(problems, fmt.Errorf("entry %d: %w", i+1, err))
		}
	}
	return issues, fault.Join(problems...)
}

// ReadBody reads a ticket's body from a file as an editor saved it. One past the limit
// is refused without being read whole.
func ReadBody(r io.Reader) (string, error) {
	data, err := readText(r, longestBody)
	return string(data), err
}

// readText lets a byte order mark pick the encoding.
func readText(r io.Reader, limit int64) ([]byte, error) {
	text := transform.NewReader(r, unicode.BOMOverride(encoding.Nop.NewDecoder()))
	data, err := io.ReadAll(io.LimitReader(text, limit+1))
	if int64(len(data)) > limit {
		return nil, fault.Errorf(ErrInvalid, "the file is larger than the limit of %d MiB", limit>>20)
	}
	return data, err
}
