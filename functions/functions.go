// Package functions holds the templates and the example functions, for `reprise build`.
package functions

import "embed"

//go:generate gcc -shared -fPIC -nostdlib -Os -s -Wall -Wextra -Werror -fno-ident -Wl,--build-id=none,-z,noseparate-code -o templates/node/reseed.node templates/node/reseed.c

// Sources has the templates under templates/, and a folder for each example.
//
//go:embed templates/python/*.py templates/node/*.js templates/node/reseed.node templates/go/main.go
//go:embed matrix chain thumbnailer dynamic-html compression pagerank
//go:embed uploader/python/handler.py uploader/python/requirements.txt
var Sources embed.FS
