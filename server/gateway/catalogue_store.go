package gateway

import (
	"errors"
	"os"
	"path/filepath"
	"sync"

	"github.com/coppice/coppice/internal/state"
)

var catalogueFormat = state.Format[catalogue]{Version: 1}

// catalogueStore keeps catalogues on disk, and in memory once they are read.
type catalogueStore struct {
	dir string
	// mu guards byKey. No other lock is taken under it.
	mu    sync.Mutex
	byKey map[string]*catalogue // by a key from link.catalogueKeys
}

func (s *catalogueStore) file(key string) string {
	return filepath.Join(s.dir, key+".json")
}

// get returns a catalogue, or nil.
func (s *catalogueStore) get(key string) *catalogue {
	s.mu.Lock()
	c := s.byKey[key]
	s.mu.Unlock()
	if c != nil {
		return c
	}
	read, err := catalogueFormat.Read(s.file(key))
	if err != nil {
		return nil
	}
	if info, err := os.Stat(s.file(key)); err == nil {
		read.learned = info.ModTime()
	}
	// The file is indented, and a message must be one line.
	read.Capabilities = compact(read.Capabilities)
	read.Info = compact(read.Info)
	for _, items := range read.Lists {
		for i := range items {
			items[i] = compact(items[i])
		}
	}
	for list, refusal := range read.Refusals {
		read.Refusals[list] = compact(refusal)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	// A catalogue that was stored during the read is newer, so it stays.
	if s.byKey[key] == nil {
		s.byKey[key] = &read
	}
	return s.byKey[key]
}

// put stores a catalogue, and reports whether it differs from the one before. It
// leaves alone a file that a newer version of Coppice wrote.
func (s *catalogueStore) put(key string, c *catalogue) (changed bool, err error) {
	changed = !c.equal(s.get(key))
	s.mu.Lock()
	s.byKey[key] = c
	s.mu.Unlock()
	if !changed {
		_ = os.Chtimes(s.file(key), c.learned, c.learned) // At worst the server is asked once more.
		return false, nil
	}
	_, err = catalogueFormat.Read(s.file(key))
	if errors.Is(err, state.ErrNewer) {
		return true, nil
	}
	return true, catalogueFormat.Write(s.file(key), *c)
}
