package git

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"io"
	"os"
	"path/filepath"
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

// SurelyUntracked returns those of files that the index in gitDir has nothing to do
// with: it has no entry at one, below one, or at a folder above one, in any case.
//
// It spares the caller a run of git, which loads a whole index to look up one path.
// It reads only the plainest kind of index, and returns nothing for any other, such
// as a sparse or a split one. So a file that it leaves out is one to ask git about.
// The files' names must be ASCII, and not empty.
func SurelyUntracked(gitDir string, files ...string) (untracked []string) {
	index, err := os.Open(filepath.Join(gitDir, "index"))
	if err != nil {
		return nil
	}
	defer index.Close()

	wanted := make([][]byte, len(files))
	for i, file := range files {
		wanted[i] = []byte(file)
	}
	touched := make([]bool, len(files))
	understood := scanIndex(index, func(path []byte) {
		for i, file := range wanted {
			// Most paths differ in their first letter, which is much quicker to see.
			const caseBit = 'a' - 'A'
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

func isAtOrBelow(path, folder []byte) bool {
	end := len(folder)
	endsThere := len(path) == end || len(path) > end && path[end] == '/'
	return endsThere && bytes.EqualFold(path[:end], folder)
}

// scanIndex calls visit with each entry's path, and reports whether it understood the
// whole file. If not, what it has visited means nothing.
func scanIndex(file io.Reader, visit func(path []byte)) (understood bool) {
	const bufferBytes = 32 << 10 // More would cost more in fresh memory than it saved in reads.
	index := bufio.NewReaderSize(file, bufferBytes)
	header, err := index.Peek(indexHeaderBytes)
	if err != nil || !bytes.HasPrefix(header, []byte(indexSignature)) {
		return false
	}
	entries := binary.BigEndian.Uint32(header[len(indexSignature):])
	_, _ = index.Discard(indexHeaderBytes) // What has been peeked at is there.

	for range entries {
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
		visit(entry[entryFixedBytes : entryFixedBytes+pathLength])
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
