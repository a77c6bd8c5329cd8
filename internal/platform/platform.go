// Package platform says what Reprise can do on the operating system and processor that it runs on.
package platform

import (
	"fmt"
	"runtime"
)

// Supported is whether recording and replay work here.
const Supported = runtime.GOOS == "linux" && runtime.GOARCH == "amd64"

// Unsupported returns the error for an activity that needs a supported platform.
func Unsupported(activity string) error {
	return fmt.Errorf("%s needs Linux on x86-64, and this is %s on %s; `reprise show` and `reprise doctor` work here",
		activity, runtime.GOOS, runtime.GOARCH)
}
