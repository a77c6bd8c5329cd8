package criu

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	core "github.com/checkpoint-restore/go-criu/v7/crit/images/criu-core"
	"github.com/checkpoint-restore/go-criu/v7/crit/images/inventory"
	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"

	"github.com/reprise-faas/reprise/internal/memfile"
)

// An Image is a snapshot in the clear. It is on a tmpfs that is mounted nowhere, so it ends with this process.
type Image struct{ folder *os.File }

// NewImage returns an empty one.
func NewImage() (*Image, error) {
	context, err := unix.Fsopen("tmpfs", unix.FSOPEN_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("fsopen", err)
	}
	defer func() { _ = unix.Close(context) }()
	if err := errors.Join(unix.FsconfigSetString(context, "mode", "0700"), unix.FsconfigCreate(context)); err != nil {
		return nil, os.NewSyscallError("fsconfig", err)
	}
	fd, err := unix.Fsmount(context, unix.FSMOUNT_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("fsmount", err)
	}
	return &Image{os.NewFile(uintptr(fd), "image")}, nil
}

// Dir is a path to its files.
func (i *Image) Dir() string { return memfile.Path(i.folder) }

// Close frees its memory.
func (i *Image) Close() { _ = i.folder.Close() }

// details are what a restore needs beside CRIU's files.
type details struct {
	Pid     int       // in the container
	Streams [3]string // what /proc named the descriptors that its parent had given it
}

const detailsName = "reprise.json"

// disownMounts makes the process's mount namespace out to be the one that CRIU was in.
func (i *Image) disownMounts(pid int) error {
	var entry inventory.InventoryEntry
	var ids core.TaskKobjIdsEntry
	magic, err := i.readEntry("inventory.img", 1, &entry)
	if _, idsErr := i.readEntry(fmt.Sprintf("ids-%d.img", pid), 2, &ids); err != nil || idsErr != nil || entry.RootIds == nil {
		return errors.Join(errors.New("CRIU's image has an unknown form"), err, idsErr)
	}
	entry.RootIds.MntNsId = ids.MntNsId
	text, err := proto.Marshal(&entry)
	if err != nil {
		return err
	}
	text = append(binary.LittleEndian.AppendUint32(magic, uint32(len(text))), text...)
	return os.WriteFile(filepath.Join(i.Dir(), "inventory.img"), text, 0o600)
}

// readEntry reads a file that has some magic words, a length, and one message.
func (i *Image) readEntry(name string, words int, entry proto.Message) (magic []byte, err error) {
	text, err := os.ReadFile(filepath.Join(i.Dir(), name))
	if err != nil || len(text) < 4*(words+1) {
		return nil, errors.Join(fmt.Errorf("%s cannot be read", name), err)
	}
	return text[:4*words], proto.Unmarshal(text[4*(words+1):], entry)
}
