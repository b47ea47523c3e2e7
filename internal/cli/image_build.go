package cli

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lnk-sandbox/lnk/images"
	"github.com/lnk-sandbox/lnk/internal/base/fault"
	"github.com/lnk-sandbox/lnk/internal/base/store"
	"github.com/lnk-sandbox/lnk/internal/supervisor/plan"
	"github.com/lnk-sandbox/lnk/spec"
)

func newImageBuildCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "build [flags] --name REF [DIR]", Short: "Build an image from a Dockerfile", Args: cobra.MaximumNArgs(1),
		Long: `Build an image from a Dockerfile, with DIR, or else the current folder, as its context.
Each RUN is a sandbox that has the policy's hosts, secrets and limits, and no file of yours.`,
		Example: "  lnk image build --name dev:1 --internet-host deb.debian.org .\n  lnk image build -f ci/Dockerfile --target test --name app:test .",
	}
	flags := addPolicyFlags(cmd)
	hideFlagsUnusedByBuilds(cmd)
	name := cmd.Flags().StringP("name", "t", "", "the `REF` to store it as")
	path := cmd.Flags().StringP("file", "f", "", "the `DOCKERFILE` (default: DIR's Dockerfile or Containerfile)")
	target := cmd.Flags().String("target", "", "the `STAGE` to build (default: the last)")
	noCache := cmd.Flags().Bool("no-cache", false, "carry out every step again")
	return imageCommand(cmd, func(stored images.Store, args []string) (images.Image, error) {
		if *name == "" {
			return images.Image{}, fault.New(fault.Usage, "the image needs a name").Fix("add one, as in --name dev:1")
		}
		if err := refuseFlagsUnusedByBuilds(flags); err != nil {
			return images.Image{}, err
		}
		file, err := findDockerfile(append(args, ".")[0], *path)
		if err != nil {
			return images.Image{}, err
		}
		o, err := flags.options(cmd)
		if err != nil {
			return images.Image{}, err
		}
		if home, err := store.Find(); err == nil && len(args) == 0 {
			if err := file.CheckDefaultContext(string(home), "name the context"); err != nil {
				return images.Image{}, err
			}
		}
		file.Target, file.NoCache = *target, *noCache
		for _, typed := range flags.typed {
			if "--"+typed.name == spec.KeyBuildArgs.Flag() {
				file.SetArgs(typed.value)
			}
		}
		return stored.Build(cmd.Context(), *name, file, images.Builder{
			Policy: o.Spec, Project: o.Project, Sandbox: plan.DefaultName(o.Project), Progress: cmd.ErrOrStderr(),
		})
	}, showImage)
}

// flagsUsedByBuilds returns the policy's flags that a build takes, without their dashes.
func flagsUsedByBuilds() map[string]bool {
	used := map[string]bool{}
	for _, key := range spec.Keys() {
		if key.AppliesToBuilds() || key == spec.KeyHide || key == spec.KeyBuildArgs {
			used[strings.TrimPrefix(key.Flag(), "--")] = true
		}
	}
	return used
}

// hideFlagsUnusedByBuilds runs at each start of lnk, since cobra has no hook before it completes a flag.
func hideFlagsUnusedByBuilds(cmd *cobra.Command) {
	used := flagsUsedByBuilds()
	for _, flag := range spec.Flags() {
		cmd.Flags().Lookup(flag.Name).Hidden = !used[flag.Name]
	}
}

func refuseFlagsUnusedByBuilds(flags *policyFlags) error {
	used := flagsUsedByBuilds()
	for _, typed := range flags.typed {
		if !used[typed.name] {
			return fault.New(fault.Usage, "--%s means nothing to a build, whose commands get only hosts, secrets and limits", typed.name).
				Fix("use COPY, ARG or ENV in the Dockerfile, or give that flag to `lnk sandbox run`")
		}
	}
	return nil
}

func findDockerfile(dir, path string) (file images.Dockerfile, err error) {
	context, err := plan.RealPath(dir)
	if info, statErr := os.Stat(dir); err != nil || statErr != nil || !info.IsDir() {
		return file, fault.New(fault.Usage, "the context %s is not a folder", dir).Fix("name the folder that COPY reads, and the Dockerfile with --file")
	}
	if path == "" {
		path = filepath.Join(context, "Dockerfile")
		if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
			if _, err := os.Lstat(filepath.Join(context, "Containerfile")); err == nil {
				path = filepath.Join(context, "Containerfile")
			}
		}
	}
	if path, err = filepath.Abs(path); err == nil {
		file, err = images.ReadDockerfile(path)
	}
	file.Context = context
	return file, err
}
