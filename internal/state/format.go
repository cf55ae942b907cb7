package state

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/internal/fault"
)

var (
	// ErrNewer is a file from a later Coppice.
	ErrNewer = fault.New("newer_format", "written by a newer Coppice", "Upgrade Coppice. The file was left as it is.")
	// ErrDamaged is a file that does not parse.
	ErrDamaged = fault.New("damaged", "damaged file", "Mend the file, or move it away.")
)

// Format is one kind of stored file: the struct T as JSON, with a version.
// Each kind has its own version, so a change to one locks no earlier program
// out of the others.
type Format[T any] struct {
	// Version is the newest version that this program understands.
	Version int
	// VersionOf returns the oldest version that can hold a value. A file takes
	// a newer one only for something that an earlier program would mishandle.
	// Nil means that every value has Version.
	VersionOf func(T) int
	// Durable syncs each write to disk, so that a power cut cannot empty the
	// file. Leave it off for a file that is of no use after a reboot.
	Durable bool
	// Fleeting is for a file that is usually deleted within moments, and so need never
	// reach the disk. A power cut is likelier to empty it. Durable outranks it.
	Fleeting bool
	// StartAfresh lets [Format.Update] replace a damaged file. Set it only where
	// the zero value allows nothing that the lost one might have forbidden.
	StartAfresh bool
	// HoldsPaths keeps text that is not UTF-8, as a file's name may be. No text in
	// such a format may begin with a NUL.
	HoldsPaths bool
}

// Read decodes the file at path. A missing one matches fs.ErrNotExist.
func (f Format[T]) Read(path string) (T, error) {
	value, _, err := f.read(path)
	return value, err
}

// ReadOrZero is [Format.Read] for which a missing file is the zero value.
func (f Format[T]) ReadOrZero(path string) (T, error) {
	value, err := f.Read(path)
	if errors.Is(err, fs.ErrNotExist) {
		return value, nil
	}
	return value, err
}

// read also returns the file's text.
func (f Format[T]) read(path string) (value T, text []byte, err error) {
	text, err = os.ReadFile(path)
	if err != nil {
		return value, nil, err
	}
	text = bytes.TrimPrefix(text, []byte("\uFEFF"))
	version := versionIn(text)
	if version > f.Version {
		return value, nil, fault.Errorf(ErrNewer, "%s has format version %d, and this Coppice reads up to %d", path, version, f.Version)
	}
	var decoded *T
	if err := json.Unmarshal(text, &decoded); err != nil {
		return value, nil, fault.Errorf(ErrDamaged, "%s is damaged: %w", path, err)
	}
	if decoded == nil {
		return value, nil, fault.Errorf(ErrDamaged, "%s is damaged: it holds no object", path)
	}
	if f.HoldsPaths && bytes.Contains(text, []byte(`"\u0000`)) {
		return mapStrings(*decoded, unescapeBytes), text, nil
	}
	return *decoded, text, nil
}

func versionIn(text []byte) int {
	return int(gjson.GetBytes(text, versionKey).Int())
}

func (f Format[T]) versionFor(value T) int {
	if f.VersionOf == nil {
		return f.Version
	}
	return f.VersionOf(value)
}

func (f Format[T]) lifespan() lifespan {
	switch {
	case f.Durable:
		return durable
	case f.Fleeting:
		return fleeting
	}
	return ordinary
}

// Encode returns the text of a file that holds value.
func (f Format[T]) Encode(value T) ([]byte, error) {
	object, err := f.marshal(value)
	if err != nil {
		return nil, err
	}
	return withVersion(object, f.versionFor(value))
}

// Write stores a value that owes nothing to what was at path before.
func (f Format[T]) Write(path string, value T) error {
	text, err := f.Encode(value)
	if err != nil {
		return err
	}
	return replace(path, text, f.lifespan())
}

// Rewrite stores a changed copy of what is at path. It keeps the fields that
// a later program added and T lacks, and never replaces a newer version. The
// caller must be the file's only writer.
func (f Format[T]) Rewrite(path string, value T) error {
	before, stored, err := f.read(path)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, ErrDamaged) {
		return f.Write(path, value)
	}
	if err != nil {
		return err
	}
	understood, err := f.marshal(before)
	if err != nil {
		return err
	}
	changed, err := f.marshal(value)
	if err != nil {
		return err
	}

	version := f.versionFor(value)
	object := keepUnknownFields(stored, understood, changed)
	if !bytes.Equal(object, changed) {
		// The kept fields may be the reason for the file's version.
		version = max(version, versionIn(stored))
	}
	text, err := withVersion(object, version)
	if err != nil {
		return err
	}
	return replace(path, text, f.lifespan())
}

// Update changes the file at path under a lock, as [Format.Rewrite] does. A
// missing file starts as the zero value, and nothing is written if change fails.
func (f Format[T]) Update(ctx context.Context, path string, change func(*T) error) error {
	unlock, err := Lock(ctx, path+".lock")
	if err != nil {
		return err
	}
	defer unlock()
	value, err := f.ReadOrZero(path)
	mayReplace := f.StartAfresh && errors.Is(err, ErrDamaged)
	if err != nil && !mayReplace {
		return err
	}
	if err := change(&value); err != nil {
		return err
	}
	return f.Rewrite(path, value)
}

// marshal is json.Marshal that leaves <, > and & readable.
func (f Format[T]) marshal(value T) ([]byte, error) {
	if f.HoldsPaths {
		value = mapStrings(value, escapeBytes)
	}
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSpace(text.Bytes()), err
}

// withVersion indents a compact object, and gives it the version as its first key.
func withVersion(object []byte, version int) ([]byte, error) {
	compact := fmt.Appendf(nil, "{%q:%d", versionKey, version)
	if string(object) != "{}" {
		compact = append(compact, ',')
	}
	compact = append(compact, object[1:]...)

	var text bytes.Buffer
	err := json.Indent(&text, compact, "", "  ")
	text.WriteByte('\n')
	return text.Bytes(), err
}
