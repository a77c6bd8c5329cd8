// Package imagebuild makes container images from the files of this machine, with no Docker, registry
// or root.
//
// A layer is first a list: for each path in the image, the file that it comes from. Programs bring the
// libraries that the machine's own loader finds for them, at the same paths and with every symbolic link
// on the way, so that they start in the image as they do outside. The list is then packed in order, with
// fixed owners and times: the same files give the same digest, and containerd unpacks a runtime once
// however many functions use it. Layers are not compressed, since they seldom leave the machine.
//
// An Image is a list of files. A Function is a folder with a handler, which Build puts under a template
// from functions/templates.
package imagebuild

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
)

// An Image is what to put into an archive. Every image also has /tmp, the name-service files, and the
// users root and app.
type Image struct {
	// Name is NAME or NAME:TAG; "image" unless set. Reference says what containerd will call it.
	Name string
	// Runtimes may have "python", with its standard library, and "node". They are in PATH as python3 and node.
	Runtimes []string
	// Programs are paths, or names in PATH. Each keeps its path, and brings its libraries.
	Programs []string
	// Files maps a path in the image to a file or folder of this machine. Programs among them bring
	// their libraries.
	Files map[string]string
	// Texts maps a path in the image to its content, which is executable if it starts with #!.
	Texts map[string]string

	Entrypoint, Cmd []string
	Env             []string // PATH has the usual value unless it is here
	User            string   // root unless set; AppUser is an ordinary one
	WorkingDir      string
	Labels          map[string]string
}

// Write writes the image as an archive that is both an OCI layout and what `docker load` reads.
// It leaves either a whole file or none.
func (i Image) Write(path string) error {
	own := newLayer()
	own.addSystemFiles()
	var runtimes []*layer
	for _, name := range i.Runtimes {
		runtimes = append(runtimes, runtimeLayer(context.Background(), name))
	}
	i.addFiles(own)
	own.addLibraries()
	i.Name = cmp.Or(i.Name, "image")
	return i.writeArchive(path, runtimes, own, "")
}

func (i Image) addFiles(own *layer) {
	for _, program := range i.Programs {
		own.mirrorProgram(program)
	}
	for _, name := range slices.Sorted(maps.Keys(i.Files)) {
		own.copy(name, i.Files[name], nil)
	}
	for name, text := range i.Texts {
		own.write(name, text)
	}
}

func runtimeLayer(ctx context.Context, name string) *layer {
	l := newLayer()
	switch name {
	case "python":
		p, err := findPython(ctx, "")
		if l.fail(err); err == nil {
			p.addRuntime(ctx, l)
		}
	case "node":
		_, err := addNodeRuntime(ctx, l)
		l.fail(err)
	default:
		l.fail(fmt.Errorf("there is no runtime %q", name))
	}
	l.addLibraries()
	return l
}
