package gateway

import (
	"errors"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/coppice/coppice/internal/state"
)

// catalogueKept is how long a catalogue stays after the last start that confirmed
// it. It is too old for new agents long before, but earlier ones may still run.
const catalogueKept = 7 * catalogueLifetime

var catalogueFormat = state.Format[catalogue]{Version: 1}

// catalogueStore keeps catalogues on disk, and in memory once they are read.
type catalogueStore struct {
	dir string
	// mu guards these maps. No other lock is taken under it.
	mu       sync.Mutex
	byKey    map[string]*catalogue // by a key from Gateway.catalogueKeys
	sharings map[string]*sharing   // by a server's identity and its client's abilities
}

func (s *catalogueStore) sharingOf(server string) *sharing {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sharings[server] == nil {
		s.sharings[server] = newSharing()
	}
	return s.sharings[server]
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
	if s.isOfNewerVersion(key) {
		return true, nil
	}
	err = catalogueFormat.Write(s.file(key), *c)
	s.deleteUnused()
	return true, err
}

func (s *catalogueStore) isOfNewerVersion(key string) bool {
	_, err := catalogueFormat.Read(s.file(key))
	return errors.Is(err, state.ErrNewer)
}

// delete forgets a catalogue. The file goes first, or get could read it back.
func (s *catalogueStore) delete(key string) {
	if !s.isOfNewerVersion(key) {
		_ = os.Remove(s.file(key))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.byKey, key)
}

// deleteUnused keeps the catalogues of environments that have gone from piling up.
func (s *catalogueStore) deleteUnused() {
	for _, key := range state.Names(s.dir, ".json") {
		info, err := os.Stat(s.file(key))
		if err == nil && time.Since(info.ModTime()) > catalogueKept {
			s.delete(key)
		}
	}
}
