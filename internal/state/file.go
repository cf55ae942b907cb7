// Package state keeps Coppice's own files: versioned, private, and safe
// across processes.
package state

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"
	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/internal/fault"
)

// Version is the version of every stored format.
const Version = 1

var (
	// ErrNewer is a file from a later Coppice.
	ErrNewer = fault.New("newer_format", "written by a newer Coppice", "Upgrade Coppice. The file was left as it is.")
	// ErrDamaged is a file that does not parse.
	ErrDamaged = fault.New("damaged", "damaged file", "Mend the file, or move it away.")
)

// Read decodes the file at path. A missing one matches fs.ErrNotExist.
func Read[T any](path string) (T, error) {
	var value T
	data, err := os.ReadFile(path)
	if err != nil {
		return value, err
	}
	data = bytes.TrimPrefix(data, []byte("\uFEFF"))
	if version := gjson.GetBytes(data, "version").Int(); version > Version {
		return value, fault.Errorf(ErrNewer, "%s has format version %d, and this Coppice reads up to %d", path, version, Version)
	}
	if err := json.Unmarshal(data, &value); err != nil {
		return value, fault.Errorf(ErrDamaged, "%s is damaged: %w", path, err)
	}
	return value, nil
}

// ReadOrZero is [Read] for which a missing file is the zero value.
func ReadOrZero[T any](path string) (T, error) {
	value, err := Read[T](path)
	if errors.Is(err, fs.ErrNotExist) {
		return value, nil
	}
	return value, err
}

// Encode returns a struct as indented JSON whose first key is the version.
func Encode[T any](value T) ([]byte, error) {
	var b bytes.Buffer
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(value); err != nil {
		return nil, err
	}
	rest := b.Bytes()[1:]
	if rest[0] == '}' {
		return fmt.Appendf(nil, "{\"version\": %d}\n", Version), nil
	}
	return fmt.Appendf(nil, "{\n  \"version\": %d,%s", Version, rest), nil
}

// Write replaces the file at path as [WriteFile] does.
func Write[T any](path string, value T) error {
	data, err := Encode(value)
	if err != nil {
		return err
	}
	return WriteFile(path, data)
}

// WriteDurable is [Write] that also survives a power cut.
func WriteDurable[T any](path string, value T) error {
	data, err := Encode(value)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return renameio.WriteFile(path, data, 0o600, renameio.WithTempDir(filepath.Dir(path)))
}

// WriteFile atomically replaces path with a 0600 file. Like git's own refs and
// index it is not synced: after a checkout, one sync can flush the whole tree.
func WriteFile(path string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	temp, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+"-*")
	if err != nil {
		return err
	}
	_, err = temp.Write(data)
	if err = errors.Join(err, temp.Close()); err == nil {
		err = os.Rename(temp.Name(), path)
	}
	if err != nil {
		_ = os.Remove(temp.Name())
	}
	return err
}

// DropUnfinished deletes what killed writers of path left beside it. The caller
// must be its only writer.
func DropUnfinished(path string) {
	entries, _ := os.ReadDir(filepath.Dir(path))
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), "."+filepath.Base(path)+"-") {
			_ = os.Remove(filepath.Join(filepath.Dir(path), entry.Name()))
		}
	}
}

// WriteUserFile atomically replaces a file that a person keeps, preserving its
// mode and any symlink to it. A new file is 0600.
func WriteUserFile(path string, data []byte) error {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	} else if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return err
		}
		return WriteFile(path, data)
	} else {
		return os.WriteFile(path, data, 0o600) // through a link whose target is yet to exist
	}
	return renameio.WriteFile(path, data, 0o600, renameio.WithExistingPermissions(), renameio.WithTempDir(filepath.Dir(path)))
}

// Exists reports whether anything is at path, a broken symlink included.
func Exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// Names lists dir's entries that end in suffix, without it, and without the
// hidden files of writes in progress.
func Names(dir, suffix string) (names []string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if name, ok := strings.CutSuffix(entry.Name(), suffix); ok && !strings.HasPrefix(name, ".") {
			names = append(names, name)
		}
	}
	return names
}

// NewID returns a short random name.
func NewID() string { return strings.ToLower(rand.Text()[:10]) }
