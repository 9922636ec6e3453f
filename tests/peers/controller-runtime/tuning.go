package main

import (
	"os"
	"runtime"
	"runtime/debug"

	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
)

const (
	concurrentReconciles = 16
	// Half as many collections as by default, for a heap that peaks at three times the live data and not at twice.
	gcPercent = 200
)

func tuneRuntime() {
	runtime.GOMAXPROCS(1)
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
}

// tune applies the settings that help any operator. Two more are already controller-runtime's defaults: protobuf for
// built-in kinds, and no client-side rate limit.
func tune(config *rest.Config, options *ctrl.Options) {
	tuneRuntime()

	config.DisableCompression = true
	// Go's HTTP/2 client starts a goroutine for each request, and hands every frame from one goroutine to another.
	config.NextProtos = []string{"http/1.1"}

	options.Cache.DefaultTransform = cache.TransformStripManagedFields()
	options.Cache.DefaultUnsafeDisableDeepCopy = new(true)
	options.Controller.MaxConcurrentReconciles = concurrentReconciles
	// The plain queue does less work for each item.
	options.Controller.UsePriorityQueue = new(false)
}
