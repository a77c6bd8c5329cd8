//go:build !(linux && amd64)

package doctor

import (
	"fmt"
	"runtime"
)

var features = []feature{{name: "x86-64 Linux", needed: forBoth, probe: probePlatform}}

func probePlatform() Check {
	return missing(
		fmt.Errorf("this is %s/%s", runtime.GOOS, runtime.GOARCH),
		"Recording and replay need x86-64 Linux: use such a machine or virtual machine for them.",
	)
}
