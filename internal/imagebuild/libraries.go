package imagebuild

import (
	"bytes"
	"cmp"
	"debug/elf"
	"fmt"
	"io"
	"maps"
	"os/exec"
	"path"
	"slices"
	"strings"
)

// loadedLater has the libraries that glibc opens by name while a program runs: to end a thread, and
// before version 2.34 to look up users and hosts.
var loadedLater = []string{"libgcc_s.so.1", "libnss_files.so.2", "libnss_dns.so.2", "libresolv.so.2"}

// addLibraries adds the shared libraries that the layer's programs and libraries need.
func (l *layer) addLibraries() {
	present := map[string]bool{} // a package's own libraries were copied with it, and are found from there
	for _, e := range l.entries {
		present[e.source] = true
	}
	for _, name := range slices.Sorted(maps.Keys(l.entries)) {
		e := l.entries[name]
		if e.source == "" || e.info.Mode()&0o111 == 0 && !strings.Contains(name, ".so") && path.Ext(name) != ".node" {
			continue
		}
		libraries, err := librariesOf(e.source)
		l.fail(err)
		for _, library := range libraries {
			if real, _ := realPath(library); !present[real] || l.entries[real].source != "" {
				l.mirrorLibrary(library)
			}
		}
	}
}

func (l *layer) mirrorLibrary(library string) {
	l.mirror(library, nil)
	if path.Base(library) == "libc.so.6" {
		l.mirror("/etc/ld.so.cache", nil)
		for _, name := range loadedLater {
			l.mirror(path.Join(path.Dir(library), name), nil)
		}
	}
}

// librariesOf asks the loader, which alone knows its search rules. It returns nothing for a file that is
// static, or not ELF.
func librariesOf(file string) ([]string, error) {
	loader, dynamic := loaderOf(file)
	if !dynamic {
		return nil, nil
	}
	isProgram := loader != ""
	system, _ := loaderOf("/bin/sh")
	list := exec.Command(cmp.Or(loader, system), "--list", file)
	if loader = list.Path; !strings.HasPrefix(path.Base(loader), "ld-") {
		return nil, nil
	}
	list.Env = []string{} // LD_LIBRARY_PATH and LD_PRELOAD will not be set in the image
	var complaint bytes.Buffer
	list.Stderr = &complaint
	listed, err := list.Output()
	// Packages carry libraries for other systems, and ones that only load through their neighbours.
	if err != nil && isProgram && complaint.Len() > 0 {
		return nil, fmt.Errorf("%s cannot start on this machine: install what it lacks\n%s", file, bytes.TrimSpace(complaint.Bytes()))
	} else if err != nil {
		return nil, nil
	}
	libraries := []string{loader}
	for line := range strings.Lines(string(listed)) {
		_, found, _ := strings.Cut(line, " => ")
		if end := strings.LastIndex(found, " (0x"); end > 0 && path.IsAbs(found) {
			libraries = append(libraries, found[:end])
		}
	}
	return libraries, nil
}

// loaderOf returns a program's loader, or "" for a library.
func loaderOf(file string) (loader string, dynamic bool) {
	f, err := elf.Open(file)
	if err != nil {
		return "", false
	}
	defer f.Close()
	for _, segment := range f.Progs {
		if segment.Type == elf.PT_INTERP {
			text, _ := io.ReadAll(io.LimitReader(segment.Open(), 4096))
			return string(bytes.TrimRight(text, "\x00")), true
		}
	}
	needed, _ := f.ImportedLibraries()
	return "", len(needed) > 0
}
