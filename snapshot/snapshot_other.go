//go:build !linux

package snapshot

import "errors"

func open(Options) (*Keeper, error) { return nil, errors.New("snapshots need Linux") }

func runHelper() (bool, error) { return false, nil }
