// Package webapp is the operator of examples/webapp. It reads only from its cache, and writes only what differs.
package webapp

import (
	"context"
	"errors"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
)

// settingsIndex finds WebApps by the name of their settings.
const settingsIndex = "spec.settings"

// Watched has an object of each kind that the operator watches.
var Watched = []client.Object{&WebApp{}, &corev1.ConfigMap{}, &corev1.Service{}, &appsv1.Deployment{}}

// Configure adds the operator's kinds and cache settings to the manager's options.
func Configure(options *ctrl.Options, tuned bool) error {
	options.Scheme.AddKnownTypes(groupVersion, &WebApp{}, &WebAppList{})
	metav1.AddToGroupVersion(options.Scheme, groupVersion)
	// Without this, the event of one new child starts a reconcile that creates the others again.
	options.Client.Cache = &client.CacheOptions{EnableReadYourWritesConsistency: new(true)}
	if tuned {
		if err := narrow(&options.Cache); err != nil {
			return err
		}
	}
	return errors.Join(corev1.AddToScheme(options.Scheme), appsv1.AddToScheme(options.Scheme))
}

// Register adds the controller to a manager.
func Register(mgr ctrl.Manager, tuned bool) error {
	settingsOf := func(app client.Object) []string { return []string{app.(*WebApp).Spec.Settings} }
	if err := mgr.GetFieldIndexer().IndexField(context.Background(), &WebApp{}, settingsIndex, settingsOf); err != nil {
		return err
	}
	var filters []predicate.Predicate
	if tuned {
		filters = append(filters, predicate.GenerationChangedPredicate{})
	}
	r := &reconciler{Client: mgr.GetClient(), live: mgr.GetAPIReader()}
	return ctrl.NewControllerManagedBy(mgr).
		For(&WebApp{}, builder.WithPredicates(filters...)).
		Owns(&corev1.ConfigMap{}).
		Owns(&corev1.Service{}).
		Owns(&appsv1.Deployment{}).
		Watches(&corev1.ConfigMap{}, handler.EnqueueRequestsFromMapFunc(r.readersOf)).
		Complete(r)
}

// readersOf maps a ConfigMap to the WebApps whose settings it is.
func (r *reconciler) readersOf(ctx context.Context, settings client.Object) []ctrl.Request {
	var apps WebAppList
	named := client.MatchingFields{settingsIndex: settings.GetName()}
	// The index depends only on the spec, so there is no need to wait for the operator's own status writes.
	err := r.List(ctx, &apps, client.InNamespace(settings.GetNamespace()), named, client.DisableReadYourWritesConsistency)
	if err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "cannot list the WebApps of a ConfigMap")
	}
	var requests []ctrl.Request
	for i := range apps.Items {
		requests = append(requests, ctrl.Request{NamespacedName: client.ObjectKeyFromObject(&apps.Items[i])})
	}
	return requests
}
