package faas

// GoSourceFolder is where an image has the files of a Go program that was built with -trimpath, each
// under the name that the program gives it.
const GoSourceFolder = "/usr/src/reprise"
