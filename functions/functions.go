// Package functions holds the templates and the example functions, for `reprise build`.
package functions

import "embed"

// Sources has the templates under templates/, and a folder for each example.
//
//go:embed templates/python/index.py templates/node/index.js templates/go/main.go
//go:embed matrix chain thumbnailer dynamic-html compression pagerank
//go:embed uploader/python/handler.py uploader/python/requirements.txt
var Sources embed.FS
