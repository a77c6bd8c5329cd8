package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/reprise-faas/reprise/internal/access"
	"github.com/reprise-faas/reprise/internal/operation"
	"github.com/reprise-faas/reprise/internal/when"
)

func tokenCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "token",
		Short: "Make, list and revoke the platform's tokens",
		Long: `A token holds some roles in some namespaces. It works for "reprise login", as a bearer
token, and as the password for faas-cli.

  list      see functions, and list their calls with secrets masked
  reveal    also show, replay and export calls, and read logs: anything from a function's memory
  deploy    change functions and their secrets
  operate   pause recording, erase, and see costs and who read what`,
	}
	cmd.AddCommand(tokenCreateCommand(), tokenListCommand(), tokenRevokeCommand())
	return cmd
}

func oneTokenName(cmd *cobra.Command, args []string) error {
	if len(args) != 1 || args[0] == "" {
		return usageError(cmd, errors.New("name one token"))
	}
	return nil
}

func tokenCreateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "create NAME",
		Short:   "Make a token, and print it",
		Example: "  reprise token create shop-dev --namespace shop --role reveal,deploy --lifetime 30d",
		Args:    oneTokenName,
	}
	var q operation.TokenQuery
	where, flags := addTargetFlags(cmd), cmd.Flags()
	flags.StringSliceVar(&q.Namespaces, "namespace", nil, "the `namespaces` that it is for (default openfaas-fn)")
	flags.BoolVar(&q.AllNamespaces, "all-namespaces", false, "it is for every namespace, now and later")
	flags.StringSliceVar(&q.Roles, "role", nil, "its `roles`: list, reveal, deploy, operate (default list)")
	flags.Func("lifetime", "the `duration` after which it expires (default: never)", into(&q.Lifetime, when.Duration))
	asJSON := addJSONFlag(cmd, "print JSON")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		q.Name = args[0]
		return run(where, operation.CreateToken, q, printer(*asJSON, func(t operation.NewToken) string {
			remark(fmt.Sprintf("made %s: %s in %s. It is not shown again", t.Name, rolesOf(t.Grant), namespacesOf(t.Grant)))
			return t.Secret + "\n"
		}))
	}
	return cmd
}

func tokenListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "ls", Aliases: []string{"list"}, Short: "List the tokens", Args: cobra.NoArgs}
	where, asJSON := addTargetFlags(cmd), addJSONFlag(cmd, "print JSON Lines")
	cmd.RunE = func(*cobra.Command, []string) error {
		return list(where, operation.ListTokens, struct{}{}, *asJSON, func(t access.Token) (cells, notes []string) {
			return []string{t.Name, localTime(t.Created), localTime(t.Expires), rolesOf(t.Grant), namespacesOf(t.Grant)}, nil
		}, "NAME", "CREATED", "EXPIRES", "ROLES", "NAMESPACES")
	}
	return cmd
}

func tokenRevokeCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "revoke NAME", Short: "End a token, and all that were made with it", Args: oneTokenName}
	where, asJSON := addTargetFlags(cmd), addJSONFlag(cmd, "print JSON")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		return run(where, operation.RevokeToken, operation.TokenName{Name: args[0]},
			printer(*asJSON, func(t operation.TokenName) string { return "revoked " + t.Name + "\n" }))
	}
	return cmd
}

func rolesOf(g access.Grant) string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(g.Roles), "[]"), " ", ",")
}

func namespacesOf(g access.Grant) string {
	if g.AllNamespaces {
		return "all namespaces"
	}
	return strings.Join(g.Namespaces, ",")
}
