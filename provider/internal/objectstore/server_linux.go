package objectstore

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/versity/versitygw/auth"
	"github.com/versity/versitygw/backend/meta"
	"github.com/versity/versitygw/backend/posix"
	"github.com/versity/versitygw/embedgw"

	"github.com/reprise-faas/reprise/provider/internal/durable"
)

// Word is the first argument of the server's process. It has its own because versitygw changes the
// working directory.
const Word = "platform-s3"

// Main is the server's main function. It ends when stdin does.
func Main(args []string) error {
	if len(args) != 1 {
		return errors.New(Word + " is for `reprise up` to run")
	}
	var s settings
	data, versions := filepath.Join(args[0], "buckets"), filepath.Join(args[0], "versions")
	if err := errors.Join(durable.ReadJSON(settingsPath(args[0]), &s), os.MkdirAll(data, 0o700), os.MkdirAll(versions, 0o700)); err != nil {
		return err
	}
	if err := (meta.XattrMeta{}).Test(data); err != nil {
		return fmt.Errorf("the data folder has no extended attributes: %w; move REPRISE_HOME, or give --s3-endpoint", err)
	}
	backend, err := posix.New(data, meta.XattrMeta{}, posix.PosixOpts{VersioningDir: versions, NewDirPerm: 0o700, CopyObjectThreshold: 5 << 30})
	if err != nil {
		return err
	}
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(0)
	}()
	root := auth.Account{Access: "root", Secret: s.Secret, Role: auth.RoleAdmin}
	return embedgw.RunVersityGW(context.Background(), backend, &embedgw.Config{
		Ports: []string{s.address()}, Region: region, RootUserAccess: root.Access, RootUserSecret: root.Secret,
		IAMService:     accounts{auth.NewIAMServiceSingle(root), s},
		MaxConnections: 10_000, MaxRequests: 1000, MultipartMaxParts: 10_000, Quiet: true, KeepAlive: true,
	})
}

// accounts has one for every possible namespace, which may use the buckets that it has made.
type accounts struct {
	auth.IAMService
	settings
}

func isAccount(name string) bool { return strings.HasPrefix(name, accountPrefix) }

func (a accounts) GetUserAccount(name string) (auth.Account, error) {
	if !isAccount(name) {
		return auth.Account{}, auth.ErrNoSuchUser
	}
	return auth.Account{Access: name, Secret: a.secretOf(name), Role: auth.RoleUserPlus}, nil
}

// ResolveAccounts returns those that do not exist.
func (a accounts) ResolveAccounts(names []string) ([]string, error) {
	return slices.DeleteFunc(slices.Clone(names), isAccount), nil
}
