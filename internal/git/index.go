package git

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// The layout of a version 2 index with SHA-1 names, from gitformat-index(5).
const (
	indexSignature   = "DIRC\x00\x00\x00\x02"
	indexHeaderBytes = 12
	checksumBytes    = 20
	// An entry is fixed fields, of which the last are two bytes of flags, and then
	// its path, padded with one or more NULs.
	entryFixedBytes = 62
	entryAlignment  = 8
	pathLengthMask  = 0x0fff
	// An extension is four letters and four bytes of length, and then its data.
	extensionHeaderBytes = 8
)

// caseBit is set in an ASCII letter in lower case.
const caseBit = 'a' - 'A'

// entriesToBeSure are always read. Another layout, as with longer object names, can pass
// for this one by chance in one entry, but not in so many.
const entriesToBeSure = 32

// SurelyUntracked returns those of files that the index in gitDir has nothing to do
// with: it has no entry at one, below one, or at a folder above one, in any case.
//
// It spares the caller a run of git, which loads a whole index to look up one path.
// It reads only the plainest kind of index, and returns nothing for any other, such
// as a sparse or a split one. So a file that it leaves out is one to ask git about.
// The files' names must be ASCII, and not empty.
func SurelyUntracked(gitDir string, files ...string) (untracked []string) {
	if mayBeSplit(gitDir) {
		return nil
	}
	index, err := os.Open(filepath.Join(gitDir, "index"))
	if err != nil {
		return nil
	}
	defer index.Close()

	wanted := make([][]byte, len(files))
	// Entries are sorted, with upper case first. So none that begins with a later byte
	// than this one matters, and for a dot file that is nearly all of them.
	var lastInitial byte
	for i, file := range files {
		wanted[i] = []byte(file)
		lastInitial = max(lastInitial, file[0]|caseBit)
	}
	touched := make([]bool, len(files))
	understood := scanIndex(index, lastInitial, func(path []byte) {
		for i, file := range wanted {
			// Most paths differ in their first letter, which is much quicker to see.
			if path[0]|caseBit == file[0]|caseBit && (isAtOrBelow(path, file) || isAtOrBelow(file, path)) {
				touched[i] = true
			}
		}
	})
	for i, file := range files {
		if understood && !touched[i] {
			untracked = append(untracked, file)
		}
	}
	return untracked
}

// mayBeSplit reports whether a shared index, which would hold most of the entries, lies
// beside the index. The index itself says so only at its end.
func mayBeSplit(gitDir string) bool {
	entries, err := os.ReadDir(gitDir)
	isShared := func(entry os.DirEntry) bool { return strings.HasPrefix(entry.Name(), "sharedindex.") }
	return err != nil || slices.ContainsFunc(entries, isShared)
}

func isAtOrBelow(path, folder []byte) bool {
	end := len(folder)
	endsThere := len(path) == end || len(path) > end && path[end] == '/'
	return endsThere && bytes.EqualFold(path[:end], folder)
}

// scanIndex calls visit with each entry's path, at least up to those that begin with
// lastInitial. Unless it understood all that it read, what it has visited means nothing.
func scanIndex(file io.Reader, lastInitial byte, visit func(path []byte)) (understood bool) {
	const bufferBytes = 32 << 10 // More would cost more in fresh memory than it saved in reads.
	index := bufio.NewReaderSize(file, bufferBytes)
	header, err := index.Peek(indexHeaderBytes)
	if err != nil || !bytes.HasPrefix(header, []byte(indexSignature)) {
		return false
	}
	entries := binary.BigEndian.Uint32(header[len(indexSignature):])
	_, _ = index.Discard(indexHeaderBytes) // What has been peeked at is there.

	for read := range entries {
		fixed, err := index.Peek(entryFixedBytes)
		if err != nil {
			return false
		}
		pathLength := int(binary.BigEndian.Uint16(fixed[entryFixedBytes-2:]) & pathLengthMask)
		size := (entryFixedBytes + pathLength + entryAlignment) / entryAlignment * entryAlignment
		entry, err := index.Peek(size)
		// The length is wrong for a very long path, and with longer object names.
		if err != nil || pathLength == 0 || bytes.IndexByte(entry[entryFixedBytes:], 0) != pathLength {
			return false
		}
		path := entry[entryFixedBytes : entryFixedBytes+pathLength]
		if read >= entriesToBeSure && path[0] > lastInitial {
			return true
		}
		visit(path)
		_, _ = index.Discard(size)
	}
	return skipOptionalExtensions(index)
}

// skipOptionalExtensions reports whether nothing else stands before the checksum. An
// extension that changes what the entries mean has a name in lower case.
func skipOptionalExtensions(index *bufio.Reader) bool {
	for {
		rest, err := index.Peek(extensionHeaderBytes + checksumBytes)
		if err != nil {
			return len(rest) == checksumBytes
		}
		if rest[0] < 'A' || rest[0] > 'Z' {
			return false
		}
		size := extensionHeaderBytes + int(binary.BigEndian.Uint32(rest[4:]))
		if _, err := index.Discard(size); err != nil {
			return false
		}
	}
}
