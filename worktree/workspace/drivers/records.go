package drivers

import (
	"bufio"
	"io"
	"os"

	"github.com/tidwall/gjson"
)

// recordFile follows a file to which a client appends lines of JSON.
type recordFile struct {
	path   string
	offset int64
}

// readNew gives each whole line that is new since the last call to each. A file
// that does not exist yet has none.
func (f *recordFile) readNew(each func(gjson.Result)) {
	info, err := os.Stat(f.path)
	if err != nil || info.Size() <= f.offset {
		return
	}
	file, err := os.Open(f.path)
	if err != nil {
		return
	}
	defer file.Close()
	lines := bufio.NewReader(io.NewSectionReader(file, f.offset, info.Size()-f.offset))
	for {
		line, err := lines.ReadBytes('\n')
		if err != nil {
			return // The rest is still being written.
		}
		f.offset += int64(len(line))
		each(gjson.ParseBytes(line))
	}
}
