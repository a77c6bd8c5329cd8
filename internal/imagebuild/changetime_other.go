//go:build !linux

package imagebuild

import "io/fs"

func changeTime(fs.FileInfo) int64 { return 0 }
