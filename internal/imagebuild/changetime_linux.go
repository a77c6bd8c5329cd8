package imagebuild

import (
	"io/fs"
	"syscall"
)

// changeTime tells apart files whose other times a package manager has fixed.
func changeTime(info fs.FileInfo) int64 { return info.Sys().(*syscall.Stat_t).Ctim.Nano() }
