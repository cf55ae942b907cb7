package worktree

import (
	"path/filepath"
	"syscall"

	"github.com/coppice/coppice/internal/layout"
)

// onDifferentFilesystems is false if either path cannot be examined.
func onDifferentFilesystems(a, b string) bool {
	var statA, statB syscall.Stat_t
	if syscall.Stat(a, &statA) != nil || syscall.Stat(b, &statB) != nil {
		return false
	}
	return statA.Dev != statB.Dev
}

// ownMount returns where the disk that holds path is mounted, or "" if that disk
// holds the repository too.
func (r *Repo) ownMount(path string) string {
	if !onDifferentFilesystems(path, r.commonDir()) {
		return ""
	}
	for path != filepath.Dir(path) && !isMountPoint(path) {
		path = filepath.Dir(path)
	}
	if !isMountPoint(path) {
		return "" // The root is never away.
	}
	return path
}

func isMountPoint(dir string) bool { return onDifferentFilesystems(dir, filepath.Dir(dir)) }

// absentMount returns where the disk of a removed worktree belongs, if it is not there.
func (e trashEntry) absentMount() string {
	record, _ := recordFormat.Read(Worktree{gitDir: e.gitDir()}.recordPath()) // One made by hand has none.
	if record.Mount == "" || !layout.Within(e.Path, record.Mount) || isMountPoint(record.Mount) {
		return ""
	}
	return record.Mount
}
