package sandbox_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/lnk-sandbox/lnk/sandbox"
	"github.com/lnk-sandbox/lnk/spec"
)

func Example() {
	host, err := spec.ParseFlag("internet-host", "example.com")
	if err != nil {
		log.Fatal(err)
	}
	policy, err := spec.ForMode(spec.WorkspaceWrite).With(host)
	if err != nil {
		log.Fatal(err)
	}
	box, err := sandbox.Start(context.Background(), sandbox.Options{
		Spec: policy, Args: []string{"make", "test"}, Stdout: os.Stdout, Stderr: os.Stderr,
	})
	if err != nil {
		log.Fatal(err)
	}
	result, err := box.Wait()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("status", result.Status)
	for _, refusal := range result.Refusals {
		fmt.Println("it lacked", refusal.Grant)
	}
}
