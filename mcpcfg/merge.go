package mcpcfg

import (
	"cmp"
	"fmt"
	"slices"
)

// MergeOptions configure [Merge].
type MergeOptions struct {
	// ClientOrder lets local servers beat project files, as Claude Code does.
	ClientOrder bool
}

// Clash is a name with two definitions. It holds neither, so it is safe to print.
type Clash struct {
	Name       string `json:"name"`
	Winner     Source `json:"winner"`
	WinnerFile string `json:"winnerFile"`
	Loser      Source `json:"loser"`
	LoserFile  string `json:"loserFile"`
}

func (c Clash) String() string {
	text := fmt.Sprintf("%s: the %s definition (%s) wins over the %s one (%s)", c.Name, c.Winner, c.WinnerFile, c.Loser, c.LoserFile)
	if c.Loser == SourceLocal && c.Winner != SourceLocal {
		text += "; Claude Code started by hand inherits the parent's local servers and lets them win, so have Coppice launch it"
	}
	return text
}

// Merge picks one server for each name, sorted by name. It passes over those
// that are disabled or invalid, and reads no file. Within one source, the
// earlier server wins. A plugin's server that shares its name with a different
// one is kept, as in Claude Code, and its Name becomes its [Server.QualifiedName].
func Merge(servers []Server, opts *MergeOptions) (merged []Server, clashes []Clash) {
	order := []Source{SourceWorktree, SourceProject, SourceLocal, SourceUser, SourcePlugin, SourceSettings}
	if opts != nil && opts.ClientOrder {
		order = []Source{SourceLocal, SourceWorktree, SourceProject, SourceUser, SourcePlugin, SourceSettings}
	}
	ranked := slices.DeleteFunc(slices.Clone(servers), func(s Server) bool { return !s.Usable() })
	ranked = qualifySharedNames(ranked)
	// This puts the servers of one name together, with the winner first.
	slices.SortStableFunc(ranked, func(a, b Server) int {
		if a.Name != b.Name {
			return cmp.Compare(a.Name, b.Name)
		}
		return cmp.Compare(slices.Index(order, a.Source), slices.Index(order, b.Source))
	})
	for _, s := range ranked {
		if len(merged) == 0 || merged[len(merged)-1].Name != s.Name {
			merged = append(merged, s)
			continue
		}
		winner := merged[len(merged)-1]
		if winner.Fingerprint() != s.Fingerprint() {
			clashes = append(clashes, Clash{
				Name:       s.Name,
				Winner:     winner.Source,
				WinnerFile: winner.File,
				Loser:      s.Source,
				LoserFile:  s.File,
			})
		}
	}
	return merged, clashes
}

// qualifySharedNames gives its long name to each plugin's server whose plain name
// is also that of a server that runs something else.
func qualifySharedNames(servers []Server) []Server {
	renamed := slices.Clone(servers)
	for i, s := range servers {
		if s.Plugin == "" {
			continue
		}
		isNamesake := func(other Server) bool { return other.Name == s.Name && !runsTheSame(other, s) }
		if slices.ContainsFunc(servers, isNamesake) {
			renamed[i].Name = s.QualifiedName()
		}
	}
	return renamed
}

// runsTheSame is how Claude Code tells that a plugin's server is a duplicate.
func runsTheSame(a, b Server) bool {
	return a.Command == b.Command && slices.Equal(a.Args, b.Args) && a.URL == b.URL
}
