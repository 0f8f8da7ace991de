package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/howdah-pg/howdah/internal/cli"
)

// verb is a command that acts on a cluster, with the flags that say which.
type verb struct {
	*cobra.Command
	terminal cli.Terminal
	// changes is set if the cluster must be named, and never guessed.
	changes bool

	dir, loginFile string
	agents         []string
	patience       time.Duration
	kubectl        *pflag.FlagSet
	rules          *clientcmd.ClientConfigLoadingRules
	overrides      clientcmd.ConfigOverrides
}

// agentTLSFlags are kubectl's, and mean the same for agents that serve HTTPS.
var agentTLSFlags = []string{clientcmd.FlagCAFile, clientcmd.FlagCertFile, clientcmd.FlagKeyFile}

func newVerb(use, short string, run func(context.Context, cli.Target, *cli.Terminal) error) *verb {
	v := &verb{Command: &cobra.Command{Use: use, Short: short, Args: cobra.MaximumNArgs(1)}}
	v.RunE = func(command *cobra.Command, args []string) error {
		target, err := v.open(args)
		if err != nil {
			return err
		}
		v.attachTerminal()
		return run(command.Context(), target, &v.terminal)
	}
	v.bindKubectlFlags()
	flags := v.Flags()
	flags.AddFlagSet(v.kubectl)
	flags.StringVar(&v.dir, "dir", "", "act on the cluster that howdah local runs in this directory")
	flags.StringSliceVar(&v.agents, "agent", nil, "act on the cluster of the agents at these URLs; one is enough")
	v.MarkFlagsMutuallyExclusive("dir", "agent")
	v.addCompletions()
	root.AddCommand(v.Command)
	return v
}

func (v *verb) attachTerminal() {
	if v.Flags().Changed("timeout") {
		v.terminal.IdleLimit = 0
	}
	v.terminal.In = v.InOrStdin()
	v.terminal.Out = v.OutOrStdout()
	v.terminal.Err = v.ErrOrStderr()
}

// bindKubectlFlags takes all of kubectl's flags but its login, and shows the three that are most used.
func (v *verb) bindKubectlFlags() {
	v.rules = clientcmd.NewDefaultClientConfigLoadingRules()
	v.kubectl = pflag.NewFlagSet("kubectl", pflag.ContinueOnError)
	names := clientcmd.RecommendedConfigOverrideFlags("")
	names.AuthOverrideFlags.Username.LongName = ""
	names.AuthOverrideFlags.Password.LongName = ""
	names.ClusterOverrideFlags.APIServer.ShortName = "s"
	clientcmd.BindOverrideFlags(&v.overrides, v.kubectl, names)
	v.kubectl.StringVar(&v.rules.ExplicitPath, "kubeconfig", "",
		"path of the kubeconfig file; kubectl's other flags work too")
	v.kubectl.Lookup("namespace").Usage = "namespace of the resource"
	v.kubectl.Lookup("context").Usage = "context of the kubeconfig"
	v.kubectl.VisitAll(func(flag *pflag.Flag) {
		flag.Hidden = !slices.Contains([]string{"namespace", "context", "kubeconfig"}, flag.Name)
	})
}

// changing adds the flags of a verb that asks for a change and waits for it.
func (v *verb) changing(timeout time.Duration) *verb {
	v.changes = true
	v.Flags().DurationVar(&v.terminal.Timeout, "timeout", timeout, "how long to wait for the end, or 0 for no limit")
	v.Flags().DurationVar(&v.patience, "operator-timeout", 30*time.Second,
		"how long the operator may take to notice the request, before it is withdrawn")
	return v
}

// progressing is changing for a verb that takes longer with more data, and can also get nowhere.
func (v *verb) progressing() *verb {
	v.changing(unlimited)
	v.terminal.IdleLimit = brief
	v.Flags().Lookup("timeout").Usage += " (default: until no member has been at work for " + brief.String() + ")"
	return v
}

// withLogin is for the verbs that agents can carry out without the operator.
func (v *verb) withLogin() *verb {
	v.Flags().StringVar(&v.loginFile, "login-file", "",
		"file with NAME:PASSWORD for --agent (default: $"+cli.LoginVariable+")")
	return v
}

// without keeps flags out of the help of a verb that takes them only to say why it cannot.
func (v *verb) without(flags ...string) *verb {
	for _, name := range flags {
		v.Flags().Lookup(name).Hidden = true
	}
	return v
}

func (v *verb) asking() *verb {
	v.Flags().BoolVarP(&v.terminal.Yes, "yes", "y", false, "do not ask first")
	return v
}

func (v *verb) printing(formats ...string) *verb {
	v.Flags().VarP(&v.terminal.Output, "output", "o", strings.Join(formats, " or ")+", in place of text")
	v.complete("output", cobra.FixedCompletions(formats, cobra.ShellCompDirectiveNoFileComp))
	return v
}

func (v *verb) memberFlag(into *string, name, usage string) {
	v.Flags().StringVar(into, name, "", usage)
	v.complete(name, offer(func(args []string) ([]string, error) {
		target, err := v.open(args)
		if err != nil {
			return nil, err
		}
		return cli.Members(v.Context(), target)
	}))
}

// open gives the cluster that the flags and the first argument name.
func (v *verb) open(args []string) (cli.Target, error) {
	var name string
	if len(args) > 0 && v.ArgsLenAtDash() != 0 {
		name = args[0]
	}
	var err error
	outside := v.Flags().Changed("dir") || v.Flags().Changed("agent")
	v.Flags().Visit(func(flag *pflag.Flag) {
		switch {
		case v.Flags().Changed("agent") && slices.Contains(agentTLSFlags, flag.Name):
		case outside && (v.kubectl.Lookup(flag.Name) != nil || flag.Name == "operator-timeout"):
			err = fmt.Errorf("--%s is for Kubernetes, and does not go with --dir or --agent", flag.Name)
		case flag.Name == "login-file" && !v.Flags().Changed("agent"):
			err = errors.New("--login-file goes only with --agent")
		case flag.Name == "operator-timeout" && v.patience <= 0:
			err = errors.New("--operator-timeout must be positive")
		case flag.Value.Type() == "duration" && strings.HasPrefix(flag.Value.String(), "-"):
			err = fmt.Errorf("--%s must not be negative", flag.Name)
		}
	})
	switch {
	case err != nil:
		return nil, err
	case !outside:
		return v.openResource(name)
	case v.dir != "":
		return cli.OpenDirectory(name, v.dir)
	case len(v.agents) > 0:
		return cli.OpenAgents(name, v.agents, v.agentAccess())
	}
	return nil, errors.New("--dir or --agent is empty")
}

func (v *verb) agentAccess() cli.AgentAccess {
	return cli.AgentAccess{
		LoginFile:   v.loginFile,
		Authority:   v.overrides.ClusterInfo.CertificateAuthority,
		Certificate: v.overrides.AuthInfo.ClientCertificate,
		Key:         v.overrides.AuthInfo.ClientKey,
	}
}

func (v *verb) access() clientcmd.ClientConfig {
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(v.rules, &v.overrides)
}

func (v *verb) openKubernetes() (*cli.Kubernetes, error) {
	k, err := cli.OpenKubernetes(v.access())
	if err != nil {
		return nil, err
	}
	k.Context = v.overrides.CurrentContext
	k.Patience = v.patience
	return k, nil
}

func (v *verb) openResource(name string) (cli.Target, error) {
	k, err := v.openKubernetes()
	if err != nil {
		return nil, err
	}
	if kind, rest, found := strings.Cut(name, "/"); found && (strings.HasPrefix(kind, "postgresql") || kind == "hpg") {
		name = rest
	}
	k.Name = name
	switch {
	case name != "":
		return k, nil
	case v.changes:
		return nil, errors.New("name the cluster, or give --dir or --agent")
	}
	return k, k.Only(v.Context())
}
