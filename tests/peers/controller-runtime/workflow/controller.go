// Package workflow finishes Workflows that have no steps, with the same status as plugins/workflow.
package workflow

import (
	"context"
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
)

// Watched has an object of each kind that the operator watches.
var Watched = []client.Object{&Workflow{}}

// Configure adds the operator's kind to the manager's options.
func Configure(options *ctrl.Options, _ bool) error {
	options.Scheme.AddKnownTypes(groupVersion, &Workflow{}, &WorkflowList{})
	metav1.AddToGroupVersion(options.Scheme, groupVersion)
	return nil
}

// Register adds the controller to a manager.
func Register(mgr ctrl.Manager, tuned bool) error {
	controller := ctrl.NewControllerManagedBy(mgr).For(&Workflow{})
	if tuned {
		controller = controller.WithEventFilter(predicate.GenerationChangedPredicate{})
	}
	return controller.Complete(&reconciler{mgr.GetClient()})
}

type reconciler struct {
	client.Client
}

func (r *reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	var workflow Workflow
	if err := r.Get(ctx, request.NamespacedName, &workflow); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	if workflow.Status.Phase != "" {
		return ctrl.Result{}, nil
	}
	now := metav1.NowMicro()
	status := Status{Phase: "Succeeded", Message: "all steps are complete", StartedAt: now, FinishedAt: now}
	patch, err := json.Marshal(map[string]Status{"status": status})
	if err != nil {
		return ctrl.Result{}, err
	}
	// The reply is decoded into this object, so it must share nothing with the cache.
	reply := &Workflow{ObjectMeta: metav1.ObjectMeta{Namespace: request.Namespace, Name: request.Name}}
	return ctrl.Result{}, r.Status().Patch(ctx, reply, client.RawPatch(types.MergePatchType, patch))
}
