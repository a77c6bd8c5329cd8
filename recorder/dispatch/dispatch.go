// Package dispatch is the record dispatcher.
package dispatch

import "errors"

// Main runs the dispatcher with the arguments [-port N] [-timeout D] -- COMMAND...
func Main(args []string) error { return errors.New("the record dispatcher is not built yet") }
