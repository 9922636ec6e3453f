// The benchmark's operators in controller-runtime.
//
// Usage: controller-runtime-peer [--tuned] webapp|workflow|sidecar ADDRESS CERTIFICATE_FOLDER
package main

import (
	"context"
	"flag"
	"fmt"
	"log"

	"k8s.io/apimachinery/pkg/runtime"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"wopf.dev/peers/controller-runtime/sidecar"
	"wopf.dev/peers/controller-runtime/webapp"
	"wopf.dev/peers/controller-runtime/workflow"
)

// operator is what main needs of an operator's package.
type operator struct {
	// configure adds the operator's kinds and cache settings to the manager's options.
	configure func(options *ctrl.Options, tuned bool) error
	register  func(mgr ctrl.Manager, tuned bool) error
	watched   []client.Object
}

var operators = map[string]operator{
	"webapp":   {webapp.Configure, webapp.Register, webapp.Watched},
	"workflow": {workflow.Configure, workflow.Register, workflow.Watched},
}

func main() {
	tuned := flag.Bool("tuned", false, "use the best settings instead of the defaults")
	flag.Parse()
	if flag.Arg(0) == "sidecar" {
		ctrl.SetLogger(zap.New())
		if *tuned {
			tuneRuntime()
		}
		log.Fatal(sidecar.Serve(ctrl.SetupSignalHandler(), flag.Arg(1), flag.Arg(2)))
	}
	chosen, known := operators[flag.Arg(0)]
	if !known {
		log.Fatal("usage: controller-runtime-peer [--tuned] webapp|workflow|sidecar ADDRESS CERTIFICATE_FOLDER")
	}
	if err := run(chosen, *tuned); err != nil {
		log.Fatal(err)
	}
}

func run(chosen operator, tuned bool) error {
	ctrl.SetLogger(zap.New())
	config, err := ctrl.GetConfig()
	if err != nil {
		return err
	}
	// The metrics server is off, since it would listen on every interface.
	options := ctrl.Options{Scheme: runtime.NewScheme(), Metrics: metrics.Options{BindAddress: "0"}}
	if tuned {
		tune(config, &options)
	}
	if err := chosen.configure(&options, tuned); err != nil {
		return err
	}
	mgr, err := ctrl.NewManager(config, options)
	if err != nil {
		return err
	}
	if err := chosen.register(mgr, tuned); err != nil {
		return err
	}
	if err := mgr.Add(announceReady(mgr, chosen.watched)); err != nil {
		return err
	}
	return mgr.Start(ctrl.SetupSignalHandler())
}

// announceReady prints the line that the benchmark waits for, once every watched kind is listed.
func announceReady(mgr ctrl.Manager, watched []client.Object) manager.RunnableFunc {
	return func(ctx context.Context) error {
		for _, kind := range watched {
			if _, err := mgr.GetCache().GetInformer(ctx, kind); err != nil {
				return err
			}
		}
		fmt.Println("ready")
		return nil
	}
}
