//go:build unix

// Command gateway is the S3 server of package s3test. It ends when its standard input does.
//
// It has a process of its own because versitygw changes the working directory.
package main

import (
	"context"
	"flag"
	"io"
	"log"
	"os"
	"path/filepath"

	"github.com/versity/versitygw/auth"
	"github.com/versity/versitygw/backend/meta"
	"github.com/versity/versitygw/backend/posix"
	"github.com/versity/versitygw/embedgw"
)

func main() {
	config := &embedgw.Config{
		Ports:          make([]string, 1),
		MaxConnections: 1000, MaxRequests: 1000, MultipartMaxParts: 10000,
		Quiet: true, KeepAlive: true,
	}
	reader := auth.Account{Role: auth.RoleUser}
	dir := flag.String("dir", "", "where the data lies")
	flag.StringVar(&config.Ports[0], "listen", "", "address and port")
	flag.StringVar(&config.Region, "region", "", "region")
	flag.StringVar(&config.RootUserAccess, "access", "", "the owner's access key")
	flag.StringVar(&config.RootUserSecret, "secret", "", "the owner's secret key")
	flag.StringVar(&reader.Access, "reader-access", "", "the second user's access key")
	flag.StringVar(&reader.Secret, "reader-secret", "", "the second user's secret key")
	flag.StringVar(&config.CertFile, "cert", "", "TLS certificate")
	flag.StringVar(&config.KeyFile, "key", "", "TLS key")
	flag.StringVar(&config.VirtualDomain, "domain", "", "domain of virtual-hosted buckets")
	flag.Parse()

	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(0)
	}()
	log.Fatal(serve(*dir, config, reader))
}

func serve(dir string, config *embedgw.Config, reader auth.Account) error {
	data, versions, users := filepath.Join(dir, "data"), filepath.Join(dir, "versions"), filepath.Join(dir, "users")
	for _, dir := range []string{data, versions, users} {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return err
		}
	}
	accounts, err := auth.NewInternal(auth.Account{
		Access: config.RootUserAccess, Secret: config.RootUserSecret, Role: auth.RoleAdmin,
	}, users)
	if err != nil {
		return err
	}
	if _, err := accounts.GetUserAccount(reader.Access); err != nil {
		if err := accounts.CreateAccount(reader); err != nil {
			return err
		}
	}
	config.IAMService = accounts
	backend, err := posix.New(data, meta.XattrMeta{}, posix.PosixOpts{VersioningDir: versions, NewDirPerm: 0o700, CopyObjectThreshold: 5 << 30})
	if err != nil {
		return err
	}
	return embedgw.RunVersityGW(context.Background(), backend, config)
}
