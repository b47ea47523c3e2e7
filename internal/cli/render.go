package cli

import (
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/lnk-sandbox/lnk/internal/base/fault"
	"github.com/lnk-sandbox/lnk/internal/base/notice"
	"github.com/lnk-sandbox/lnk/internal/policy"
	"github.com/lnk-sandbox/lnk/internal/policy/kube"
	"github.com/lnk-sandbox/lnk/sandbox"
	"github.com/lnk-sandbox/lnk/spec"
)

const (
	kubernetesFormat = "kubernetes"
	renderFormats    = "kubernetes, oci, seatbelt"
)

func newRenderCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "render [flags] [-- COMMAND...]",
		Short: "Print the config.json that a run would use, or write its bundle",
	}
	cmd.Flags().SetInterspersed(false)
	flags := addPolicyFlags(cmd)
	flags.addEntrypointFlag(cmd)
	flags.addAgentFlag(cmd)
	flags.addOSFlag(cmd)
	format := cmd.Flags().String("format", "oci", "the `FORMAT` to print: "+renderFormats)
	bundle := bundleFlag(cmd, "write a runnable OCI bundle into `DIR`")
	cmd.Flags().Bool("json", false, "print JSON, as the format oci always does")
	cmd.MarkFlagsMutuallyExclusive("format", "bundle")
	job := addJobFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		switch *format {
		case "oci":
		case kubernetesFormat:
			return printJob(cmd, flags, *job, args)
		case "seatbelt":
			if cmd.Flags().Changed("os") && flags.OS != spec.MacOS {
				return fault.New(fault.Usage, "a Seatbelt profile is for macOS").Fix("leave --os out")
			}
			flags.OS = spec.MacOS
		default:
			return fault.New(fault.Usage, "there is no format %q", *format).Fix("use one of %s", renderFormats)
		}
		o, err := flags.options(cmd)
		if err != nil {
			return err
		}
		// The command is a shell, unless the user, an agent or an image names one.
		if len(args) > 0 {
			o.Args = args
		} else if len(o.Args) == 0 && (!o.Spec.Image.IsSet() || o.NoEntrypoint) {
			o.Args = []string{"sh"}
		}
		switch {
		case *format == "seatbelt":
			return printSeatbelt(cmd, o)
		case *bundle != "":
			return writeBundle(o, *bundle)
		}
		config, err := sandbox.Render(o)
		if err != nil {
			return err
		}
		return printBytes(cmd, config.Encode)
	}
	return cmd
}

func writeBundle(o sandbox.Options, dir string) error {
	err := sandbox.WriteBundle(o, dir)
	if patterns := policy.Patterns(o.Spec, o.Project); err == nil && len(patterns) > 0 {
		notice.Handler(o.Notice).Printf(notice.Policy, "only `lnk sandbox run --bundle` enforces patterns; under another runtime, these restrict nothing: %s", spec.FormatFlags(patterns))
	}
	return err
}

// addJobFlags adds the flags that only --format kubernetes takes.
func addJobFlags(cmd *cobra.Command) *kube.Options {
	var o kube.Options
	flags := pflag.NewFlagSet(kubernetesFormat, pflag.ContinueOnError)
	flags.IntVar(&o.Count, "count", 1, "kubernetes: run the command in `N` pods, each with its $JOB_COMPLETION_INDEX")
	flags.IntVar(&o.Parallel, "parallel", 0, "kubernetes: run at most `N` pods at once (default: all)")
	flags.StringVar(&o.Name, "job-name", "", "kubernetes: the Job's `NAME` (default: lnk-PROJECT)")
	flags.StringVar(&o.Image, "pod-image", "", "kubernetes: the `IMAGE` that contains lnk (default: lnk:VERSION)")
	flags.StringVar(&o.Secret, "pod-secret", "lnk", "kubernetes: the `SECRET` that stores the values of secrets and passed variables")
	flags.StringVar(&o.Claim, "pod-claim", "", "kubernetes: the volume `CLAIM` that contains the project (default: an empty folder)")
	flags.StringVar(&o.Seccomp, "pod-seccomp", "", "kubernetes: a seccomp profile's `FILE` on the nodes (default: the runtime's, or none with --backend container)")
	flags.StringVar(&o.AppArmor, "pod-apparmor", "", "kubernetes: an AppArmor `PROFILE` on the nodes (default: as for --pod-seccomp)")
	flags.BoolVar(&o.LeaveOutLocal, "leave-out-local", false, "kubernetes: leave out the grants that name parts of this machine")
	flags.Var(new(backendValue), backendFlag, "kubernetes: the pods' back end: container, landlock, or auto, which is landlock where the policy allows")
	cmd.Flags().AddFlagSet(flags)
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) (err error) {
		flags.VisitAll(func(flag *pflag.Flag) {
			if flag.Changed && cmd.Flag("format").Value.String() != kubernetesFormat {
				err = fault.New(fault.Usage, "--%s is for a Job", flag.Name).Fix("add --format %s, or leave it out", kubernetesFormat)
			}
		})
		return err
	}
	return &o
}

func printJob(cmd *cobra.Command, flags *policyFlags, o kube.Options, args []string) error {
	switch given := cmd.Flags().Changed; {
	case given("agent"):
		return fault.New(fault.Usage, "an agent's folders and logins stay on this machine, so a Job can't have its sandbox").
			Fix("name a policy with --sandbox-file, and the harness's command after --")
	case given("os") && flags.OS != spec.Linux:
		return fault.New(fault.Usage, "pods run Linux").Fix("leave out --os")
	}
	flags.OS = spec.Linux
	here, err := flags.options(cmd)
	if err != nil {
		return err
	}
	o.Spec, o.Project, o.Home, o.Args, o.Notice = here.Spec, here.Project, string(here.OpenedProject.Home), args, notifier(cmd)
	o.Untrusted, o.NoEntrypoint, o.Backend = here.Untrusted, here.NoEntrypoint, askedBackend(cmd)
	job, err := kube.Render(o)
	if err != nil {
		return err
	}
	if here.Dir != here.Project {
		o.Notice("in a pod the command starts at the project's root, and not in this folder")
	}
	if asJSON, _ := cmd.Flags().GetBool("json"); asJSON {
		return printJSON(cmd, job)
	}
	return printBytes(cmd, job.YAML)
}

func printSeatbelt(cmd *cobra.Command, o sandbox.Options) error {
	profile, err := sandbox.RenderSeatbelt(o)
	if err != nil {
		return err
	}
	if asJSON, _ := cmd.Flags().GetBool("json"); asJSON {
		return printJSON(cmd, profile)
	}
	_, err = fmt.Fprint(cmd.OutOrStdout(), profile)
	return err
}
