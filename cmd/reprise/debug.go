package main

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/reprise-faas/reprise/internal/dapclient"
	"github.com/reprise-faas/reprise/internal/operation"
	"github.com/reprise-faas/reprise/internal/terminal"
)

func debugCommand() *cobra.Command {
	var d debugger
	cmd := &cobra.Command{
		Use:   "debug REF [-- GDB-ARGUMENT...]",
		Short: "Debug a call forwards and backwards",
		Long: `Debug a call, or a recorded command, forwards and backwards. It opens where the call failed,
with the source that the recording has.

Python, Node.js and Go are debugged at their own lines: in this terminal, where help lists
the commands, or with --dap in an editor. Any other program gets gdb.

` + referenceHelp,
		Example: "  reprise debug 019b54e2-7c1a\n  reprise debug 019b54e2-7c1a --dap --listen 127.0.0.1:4711\n  reprise debug ./failure --gdb -- -ex bt",
		Args: func(cmd *cobra.Command, args []string) error {
			if dash := cmd.ArgsLenAtDash(); dash >= 0 {
				args, d.gdbArguments = args[:dash], args[dash:]
			}
			return oneReference(cmd, args)
		},
	}
	d.where = addTargetFlags(cmd)
	addMemoryFlag(cmd, &d.query.Replayed)
	flags, log := cmd.Flags(), addLogFlag(cmd)
	dap := flags.Bool("dap", false, "speak the Debug Adapter Protocol, on stdin and stdout")
	gdb := flags.Bool("gdb", false, "run gdb on the replay")
	listen := flags.String("listen", "", "with --dap or --gdb, wait for a client at this loopback `address`; - is stdin and stdout")
	cmd.MarkFlagsMutuallyExclusive("dap", "gdb")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		d.query.Named, d.query.Log = d.where.named(args[0]), *log
		if *gdb {
			d.query.Protocol = operation.GDB
		}
		switch {
		case len(d.gdbArguments) > 0 && (!*gdb || *listen != ""):
			return usageError(cmd, errors.New("what follows -- is for the gdb that --gdb runs"))
		case *listen != "" && !*dap && !*gdb:
			return usageError(cmd, errors.New("--listen needs --dap or --gdb"))
		case *listen == "-", *dap && *listen == "":
			return d.serve(os.Stdin, os.Stdout)
		case *listen != "":
			return d.listen(*listen)
		case *gdb:
			return d.runGDB()
		}
		return d.runTerminal()
	}
	return cmd
}

func addLogFlag(cmd *cobra.Command) *int {
	return cmd.Flags().Int("log", 0, "the process to look at, by the `number` of its log")
}

type debugger struct {
	where        *targetFlags
	query        operation.DebugQuery
	gdbArguments []string
}

// serve runs one session, here or at the gateway.
func (d *debugger) serve(in io.Reader, out io.Writer) error {
	where := *d.where
	where.streams.Input, where.streams.Stdout = struct{ io.Reader }{in}, out
	return run(&where, operation.Debug, d.query, func(struct{}) error { return nil })
}

// listen takes one client. The protocols have no credentials, and give all of a process's memory.
func (d *debugger) listen(address string) error {
	host, port, found := strings.Cut(address, ":")
	if !found {
		host, port = "", address
	}
	if host == "" || host == "localhost" {
		address = "127.0.0.1:" + port
	}
	if parsed, err := netip.ParseAddrPort(address); err != nil || !parsed.Addr().IsLoopback() {
		return errors.New("--listen takes a loopback address such as 127.0.0.1:4711, since whoever connects can read the call's secrets; " +
			"from another machine, use --gateway")
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	remark(fmt.Sprint("waiting for a client at ", listener.Addr()))
	return d.serveOne(listener)
}

func (d *debugger) serveOne(listener net.Listener) error {
	conn, err := listener.Accept()
	if err := errors.Join(err, listener.Close()); err != nil {
		return err
	}
	defer conn.Close()
	return d.serve(conn, conn)
}

// runTerminal falls back on gdb.
func (d *debugger) runTerminal() error {
	requests, client := io.Pipe()
	responses, server := io.Pipe()
	ended := make(chan error, 1)
	go func() {
		ended <- d.serve(requests, server)
		_, _ = requests.Close(), server.Close()
	}()
	err := terminal.Run(dapclient.New(responses, client), os.Stdin, os.Stdout, remark)
	_, _ = client.Close(), responses.Close()
	if serveErr := <-ended; errors.Is(err, dapclient.ErrClosed) && serveErr != nil {
		return serveErr
	} else if refusal, ok := errors.AsType[*dapclient.Error](err); ok && refusal.ID == dapclient.Unsupported {
		reason, _, _ := strings.Cut(refusal.Text, "; ")
		remark(reason + "; starting gdb instead")
		d.query.Protocol = operation.GDB
		return d.runGDB()
	}
	return err
}
